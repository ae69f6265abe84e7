package replica

import (
	"cmp"
	"context"
	"log/slog"
	"math"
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
	// The store itself is the snapshot. maintainLog decides when to snapshot and compact,
	// by bytes, where Raft would count entries.
	config.NoSnapshotRestoreOnStart = true
	config.SnapshotInterval = 50 * 365 * 24 * time.Hour
	config.TrailingLogs = math.MaxUint64
	// Raft reports every lost heartbeat as an error.
	config.Logger = hclog.NewNullLogger()
	if r.cfg.Logger.Enabled(r.ctx, slog.LevelDebug) {
		config.Logger = hclog.New(&hclog.LoggerOptions{Name: "raft", Output: slog.NewLogLogger(r.cfg.Logger.Handler(), slog.LevelDebug).Writer(), DisableTime: true})
	}

	started := make(chan struct{})
	go func() { // If the log store fails, it ends the calling goroutine.
		defer close(started)
		r.raft, err = raft.NewRaft(config, raftFSM{r}, sendingLog{r.dir.Log, r.transport}, r.dir.Log, snapshotStore{r}, r.transport)
	}()
	if <-started; r.raft == nil {
		return cmp.Or(err, r.Err())
	}
	// An observer's filter sees every change. Its channel would drop some, or block Raft.
	r.raft.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		if change, ok := o.Data.(raft.LeaderObservation); ok {
			r.setLeader(string(change.LeaderID))
		}
		return false
	}))
	return nil
}

// await starts a Raft operation and waits for its future. Raft never resolves some futures
// once it has stopped, and the goroutine then leaks.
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

// sendingLog wraps the Raft log, and sends a leader's entries to its followers before it
// stores them, so that all sync at the same time.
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
