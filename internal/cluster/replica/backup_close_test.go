package replica

import (
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/testkit"
)

// A store that has failed fatally no longer keeps its directory locked, even for those who hold it.
func TestTheDirectoryStaysLockedForABackupWhoseStoreFails(t *testing.T) {
	t.Parallel()
	var failing atomic.Bool
	started, resume := make(chan struct{}), make(chan struct{})
	c := startCluster(t, 1, smallLog, func(cfg *Config) {
		cfg.Store.FS = failWrites(&failing, "MANIFEST", syscall.EIO)
		cfg.OnStep = func(step string) {
			if step == "backup-started" {
				close(started)
				<-resume
			}
		}
	})
	n := c.nodes[0]
	n.write(3, 0)
	backup, closed := make(chan error, 1), make(chan error, 1)
	go func() { backup <- n.Backup(c.ctx, nil) }()
	<-started
	failing.Store(true)
	c.load(4<<10, n)
	testkit.Receive(t, n.Done())

	go func() { closed <- n.Close() }()
	select {
	case err := <-closed:
		t.Fatalf("Close returned %v while a backup could still write to the directory", err)
	case <-time.After(300 * time.Millisecond):
	}
	close(resume)
	testkit.WantCode(t, testkit.Receive(t, backup), api.ErrUnavailable)
	testkit.Check(t, testkit.Receive(t, closed))
}
