package engine

import (
	"context"
	"time"

	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/archive"
	"github.com/logd/logd/internal/cluster/snapshot"
)

// runArchive runs a shipper for each term that this node leads.
func (e *Engine) runArchive() {
	for e.running.Err() == nil {
		term, changed := e.replica.LeaderTerm()
		if term == 0 {
			e.sleep(upkeepInterval, changed)
			continue
		}
		ctx, cancel := context.WithCancel(e.running)
		shipper := archive.NewShipper(archiveNode{e}, e.archive, term, e.logger)
		e.shipper.Store(shipper)
		e.background.Go(func() {
			defer cancel()
			for now := term; now == term && e.sleep(upkeepInterval, changed); {
				now, changed = e.replica.LeaderTerm()
			}
		})
		shipper.Run(ctx)
	}
}

// lastUploadWait bounds how long a leader's Close waits for the archive.
const lastUploadWait = 2 * time.Second

// shipBeforeClosing uploads the last commits if it can, since there may be no next leader to do so.
func (e *Engine) shipBeforeClosing() {
	shipper, state := e.shipper.Load(), e.archiveState()
	if shipper == nil || !state.Behind() {
		return
	}
	shipper.Hurry()
	for deadline := time.Now().Add(lastUploadWait); time.Now().Before(deadline); {
		mark := e.archiveState().Mark
		term, changed := e.replica.LeaderTerm()
		if mark.Restorable() && mark.Through >= state.Changed || term != shipper.Term() || shipper.Progress().Error != "" || !e.sleep(archivePollInterval, changed) {
			return
		}
	}
}

func (e *Engine) archiveState() command.ArchiveState {
	return peek(e, func(v *fsm.View) command.ArchiveState { return v.Archive })
}

// archivedThrough is replica.Config.Archived. While the state cannot be read, it keeps the whole log.
func (e *Engine) archivedThrough() uint64 {
	through := uint64(1)
	_ = e.view(func(v *fsm.View) error {
		through = v.Archive.Mark.Through
		return nil
	})
	return through
}

// archiveNode is the engine as an [archive.Node].
type archiveNode struct{ *Engine }

func (n archiveNode) Sync(ctx context.Context) error {
	if err := n.requireFormat(ctx, 2); err != nil {
		return err
	}
	return n.replica.Sync(ctx)
}

func (n archiveNode) State() (state archive.State, err error) {
	now := n.replica.Now().UnixMilli()
	err = n.view(func(v *fsm.View) error {
		state = archive.State{
			ArchivePoint: command.ArchivePoint{Index: v.Index, Position: v.Head, Time: v.Time},
			History:      v.History, Now: now, Corrected: v.LastCorrection(), Archive: v.Archive,
		}
		return nil
	})
	return state, err
}

func (n archiveNode) Cutoff(age time.Duration) int64 {
	return peek(n.Engine, func(v *fsm.View) int64 { return n.nextClock(v).Cutoff(age) })
}

func (n archiveNode) Entry(index uint64) (archive.Entry, bool) {
	e, held := n.replica.AppliedEntry(index)
	return archive.Entry(e), held
}

func (n archiveNode) FetchEntries(ctx context.Context, first uint64) (entries []archive.Entry, _ error) {
	fetched, err := n.replica.FetchEntries(ctx, first)
	for _, e := range fetched {
		entries = append(entries, archive.Entry(e))
	}
	return entries, err
}

func (n archiveNode) LogBytesAfter(index uint64) int64 { return n.replica.LogBytesAfter(index) }

func (n archiveNode) Erasures(after, through uint64, limit int) (erasures []command.ArchivedErasure, err error) {
	err = n.view(func(v *fsm.View) error {
		erasures = v.UnarchivedErasures(after, through, limit)
		return nil
	})
	return erasures, err
}

func (n archiveNode) Checkpoint(ctx context.Context) (*snapshot.Checkpoint, error) {
	return n.replica.OpenBase(ctx)
}

func (n archiveNode) LowDisk() bool {
	_, low := n.replica.LowDisk()
	return low
}

func (n archiveNode) Mark(ctx context.Context, mark *command.MarkArchived) error {
	_, index, err := propose(ctx, n.Engine, fsm.MarkArchived, mark, command.RequestID{})
	if err != nil {
		return err
	}
	return n.replica.WaitApplied(ctx, index)
}
