package replica

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/logstore"
	"github.com/logd/logd/internal/cluster/transport"
)

func (r *Replica) startRaft() (err error) {
	config := raft.DefaultConfig()
	config.LocalID = raft.ServerID(r.id)
	config.HeartbeatTimeout = r.cfg.ElectionTimeout
	config.ElectionTimeout = r.cfg.ElectionTimeout
	config.LeaderLeaseTimeout = r.cfg.ElectionTimeout
	config.CommitTimeout = idleAppendInterval
	config.MaxAppendEntries = transport.MaxAppendEntries
	config.BatchApplyCh = true
	config.ShutdownOnRemove = false
	config.NoLegacyTelemetry = true
	// The store is the snapshot, and tendLog goes by bytes where Raft would count.
	config.NoSnapshotRestoreOnStart = true
	config.SnapshotInterval = 50 * 365 * 24 * time.Hour
	config.TrailingLogs = math.MaxUint64
	// Raft reports every lost heartbeat as an error.
	config.Logger = hclog.NewNullLogger()
	if r.cfg.Logger.Enabled(r.ctx, slog.LevelDebug) {
		config.Logger = hclog.New(&hclog.LoggerOptions{Name: "raft", Output: debugWriter{r.cfg.Logger}, DisableTime: true})
	}

	started := make(chan struct{})
	go func() { // The log store ends the goroutine on which it fails.
		defer close(started)
		r.raft, err = raft.NewRaft(config, raftFSM{r}, sendingLog{r.storage.logs, r.transport}, r.storage.logs, snapshotStore{r}, r.transport)
	}()
	if <-started; r.raft == nil {
		return cmp.Or(err, r.Err())
	}
	// A filter sees every change, where a channel would drop some or block Raft.
	r.raft.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		if change, ok := o.Data.(raft.LeaderObservation); ok {
			r.beginReign(string(change.LeaderID))
		}
		return false
	}))
	return nil
}

type debugWriter struct{ logger *slog.Logger }

func (w debugWriter) Write(line []byte) (int, error) {
	w.logger.Debug(strings.TrimSpace(string(line)))
	return len(line), nil
}

// await waits for one of Raft's futures. Some are never answered once Raft
// stops, and their goroutine is then lost.
func (r *Replica) await(ctx context.Context, start func() raft.Future) error {
	done := make(chan error, 1)
	go func() { done <- start().Error() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-r.ctx.Done():
		return raft.ErrRaftShutdown
	}
}

// sendingLog is the Raft log, as Raft sees it. It lets followers sync a leader's
// entries while the leader does.
type sendingLog struct {
	*logstore.Store
	transport *transport.Transport
}

func (l sendingLog) StoreLogs(entries []*raft.Log) error {
	if logstore.IsOwnEntry(entries[0]) {
		l.transport.SendAhead(entries)
	}
	return l.Store.StoreLogs(entries)
}

// poll reports whether done came true within the limit. It is for rare waits on
// conditions that Raft does not signal.
func (r *Replica) poll(ctx context.Context, limit time.Duration, done func() bool) bool {
	for deadline := time.Now().Add(limit); !done(); {
		if ctx.Err() != nil || r.ctx.Err() != nil || time.Now().After(deadline) {
			return false
		}
		time.Sleep(2 * time.Millisecond)
	}
	return true
}
