//go:build faults

package engine

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/store"
)

const (
	// faultSnapshotBytes makes snapshots, and so installs, happen within seconds.
	faultSnapshotBytes = 256 << 10
	// faultMemTableBytes makes some flushes count as large, so that they write blob files.
	faultMemTableBytes = 1 << 20
	orderInterval      = 20 * time.Millisecond
)

// withFaults lets the fault tests control a node through two files in the directory
// LOGD_FAULTS. NAME.clock holds an offset for the wall clock. NAME.crash names the step at
// which to kill the process, optionally followed by how many times to let it pass first.
// The node removes each file once it has acted on it.
func withFaults(cfg replica.Config, machine replica.Machine) (replica.Config, replica.Machine) {
	dir := os.Getenv("LOGD_FAULTS")
	if dir == "" {
		return cfg, machine
	}
	clockFile, crashFile := filepath.Join(dir, cfg.Name+".clock"), filepath.Join(dir, cfg.Name+".crash")
	var offset atomic.Int64
	go func() {
		for range time.Tick(orderInterval) {
			if os.Rename(clockFile, clockFile+".taken") != nil {
				continue
			}
			text, _ := os.ReadFile(clockFile + ".taken")
			if d, err := time.ParseDuration(string(text)); err == nil {
				offset.Store(int64(d))
			}
		}
	}()
	var passes atomic.Int64
	crashAt := func(step string) {
		text, _ := os.ReadFile(crashFile)
		wanted, count, _ := strings.Cut(string(text), " ")
		spared, _ := strconv.ParseInt(count, 10, 64)
		if wanted == step && passes.Add(1) > spared && os.Remove(crashFile) == nil {
			self, _ := os.FindProcess(os.Getpid())
			_ = self.Kill()
			select {}
		}
	}

	logger := cfg.Logger
	cfg.SnapshotBytes, cfg.Store.MemTableBytes = faultSnapshotBytes, faultMemTableBytes
	cfg.Now = func() time.Time { return time.Now().Round(0).Add(time.Duration(offset.Load())) }
	cfg.OnStep = func(step string) {
		if logger != nil && !strings.HasSuffix(step, "-receiving") { // Those come with every read.
			logger.Info("passing", "step", step)
		}
		crashAt(step)
	}
	return cfg, crashingMachine{machine, crashAt}
}

// crashingMachine adds two steps: "applied" after any batch, and "compacted" after a batch
// that holds a step of compaction or retention.
type crashingMachine struct {
	replica.Machine
	crashAt func(step string)
}

func (m crashingMachine) Apply(entries []store.Entry, applied store.Applied) ([][][]byte, error) {
	results, err := m.Machine.Apply(entries, applied)
	m.crashAt("applied")
	for _, entry := range entries {
		if slices.ContainsFunc(entry.Commands, func(command []byte) bool { return command[0] == compactNumber }) {
			m.crashAt("compacted")
		}
	}
	return results, err
}

var compactNumber = func() byte {
	data, err := fsm.Compact.Encode(&command.Compact{}, command.RequestID{})
	store.Must(err)
	return data[0]
}()
