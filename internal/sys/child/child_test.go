package child_test

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/logd/logd/internal/sys/child"
	"github.com/logd/logd/internal/testkit"
)

func TestAChildsOutputIsLoggedAndItInheritsNoSettings(t *testing.T) {
	t.Setenv("LOGD_TOKEN", "secret")
	var g child.Group
	defer g.Close()
	log := filepath.Join(t.TempDir(), "log")
	for range 2 {
		p := testkit.Must(g.Start(child.Command("sh", "-c", `echo "[$LOGD_TOKEN]"; echo err >&2; exit 3`), log))
		testkit.WantText(t, p.Wait(), "exit status 3")
		if p.Running() || p.Killed() {
			t.Error("a process that exited by itself is running, or counts as killed")
		}
	}
	if got := string(testkit.Must(os.ReadFile(log))); got != "[]\nerr\n[]\nerr\n" {
		t.Errorf("the log is %q", got)
	}
}

func TestClosingAGroupKillsItsProcesses(t *testing.T) {
	var g child.Group
	p := testkit.Must(g.Start(child.Command("sleep", "600"), filepath.Join(t.TempDir(), "log")))
	if !p.Running() {
		t.Fatal("it is not running")
	}
	if g.Close(); p.Running() || !p.Killed() {
		t.Error("it was not killed")
	}
}

func TestAReservedPortCanBeListenedOn(t *testing.T) {
	var g child.Group
	defer g.Close()
	for _, address := range testkit.Must(g.Ports(2)) {
		defer testkit.Must(net.Listen("tcp", address)).Close()
	}
}
