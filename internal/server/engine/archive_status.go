package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/sys/wait"
)

const (
	defaultArchiveWait = time.Minute
	// archivePollInterval paces the questions to the leader while a sync waits.
	archivePollInterval = 50 * time.Millisecond
	// archiveAskTimeout is how long a status waits for the leader's part.
	archiveAskTimeout = 2 * time.Second
)

var askShipper = newLeaderCall(20, (*leading).describeShipper)

type shipperQuestion struct {
	// Hurry asks for an upload and a survey, unless the leader's term is still HurriedTerm.
	Hurry       bool   `json:"hurry"`
	HurriedTerm uint64 `json:"hurried_term"`
}

type shipperAnswer struct {
	URL  string        `json:"url"`
	Keep time.Duration `json:"keep"`
	// Term is 0 until the shipper has started. Request is set if it was hurried.
	Term     uint64 `json:"term"`
	Request  uint64 `json:"request"`
	Surveyed uint64 `json:"surveyed"`
	Error    string `json:"error"`
}

func (l *leading) describeShipper(q *shipperQuestion) (*shipperAnswer, error) {
	out := &shipperAnswer{URL: l.archive.URL, Keep: l.archive.Keep}
	if shipper := l.shipper.Load(); shipper != nil && shipper.Term() == l.table.Term {
		progress := shipper.Progress()
		out.Term, out.Surveyed, out.Error = shipper.Term(), progress.Surveyed, progress.Error
		if q.Hurry && q.HurriedTerm != out.Term {
			out.Request = shipper.Hurry()
		}
	}
	return out, nil
}

const leaderDoesNotArchive = "the leader was started without --archive; give every node the same one"

func (c *call) getArchive(*wire.Empty) (*api.ArchiveStatus, error) {
	ctx, cancel := context.WithTimeout(c.ctx, archiveAskTimeout)
	defer cancel()
	var leader *shipperAnswer
	err := c.requireFormat(ctx, 2)
	if err == nil {
		leader, err = askShipper.ask(ctx, c.Engine, &shipperQuestion{})
	}
	switch {
	case errors.Is(err, api.ErrWrongState):
		leader = &shipperAnswer{Error: fmt.Sprintf("nothing is archived yet: %v", err)}
	case err != nil:
		leader = &shipperAnswer{Error: fmt.Sprintf("cannot ask the leader: %v", err)}
	case leader.URL == "":
		leader.Error = leaderDoesNotArchive
	}
	return readLocal(c.Engine, func(v *fsm.View) (*api.ArchiveStatus, error) { return c.describeArchive(v, leader), nil })
}

// describeArchive joins the replicated state with the leader's answer, which may be empty.
func (e *Engine) describeArchive(v *fsm.View, leader *shipperAnswer) *api.ArchiveStatus {
	out := &api.ArchiveStatus{URL: cmp.Or(leader.URL, e.archive.URL), Ranges: []api.ArchiveRange{}}
	if out.URL == "" {
		return out
	}
	mark := v.Archive.Mark
	out.Keep, out.Error = cmp.Or(leader.Keep, e.archive.Keep), leader.Error
	out.History, out.Gaps, out.Bytes, out.AwaitingBase = cmp.Or(mark.Folder, v.History), mark.Gaps, mark.Bytes, !mark.Restorable()
	if v.Archive.Behind() {
		since := time.UnixMilli(cmp.Or(v.Archive.BehindSince, e.opened.UnixMilli()))
		out.Lag = max(e.replica.Now().Sub(since).Round(time.Millisecond), time.Millisecond)
	}
	point := func(p command.ArchivePoint) api.ArchivePoint {
		return api.ArchivePoint{Position: p.Position, Time: time.UnixMilli(p.Time).UTC(), Index: p.Index}
	}
	for _, r := range mark.Ranges {
		out.Ranges = append(out.Ranges, api.ArchiveRange{From: point(r.From), Through: point(r.Through)})
	}
	return out
}

// syncArchive waits for a mark that covers the last change, and that the leader has checked against
// the bucket since the call.
func (c *call) syncArchive(req *wire.SyncArchiveRequest) (*api.ArchiveStatus, error) {
	if err := check(validate.WaitUpTo(req.Wait, api.MaxArchiveWait)); err != nil {
		return nil, err
	}
	if err := (archiveNode{c.Engine}).Sync(c.ctx); err != nil {
		return nil, err
	}
	changed, limit := c.archiveState().Changed, cmp.Or(req.Wait, defaultArchiveWait)
	ctx, cancel := wait.Either(c.ctx, c.running)
	defer cancel()
	question, request := shipperQuestion{Hurry: true}, uint64(0)
	for deadline := time.Now().Add(limit); ; {
		leader, err := askShipper.ask(ctx, c.Engine, &question)
		if err != nil {
			return nil, err
		}
		if leader.URL == "" {
			return nil, api.ErrWrongState.Errorf("nothing is archived: %s", leaderDoesNotArchive)
		}
		if leader.Request != 0 {
			question.HurriedTerm, request = leader.Term, leader.Request
		}
		mark, cause := c.archiveState().Mark, "entries are being uploaded"
		if !mark.Restorable() {
			cause = "a base is being uploaded"
		} else if mark.Through >= changed && request != 0 && leader.Surveyed >= request {
			return readLocal(c.Engine, func(v *fsm.View) (*api.ArchiveStatus, error) { return c.describeArchive(v, leader), nil })
		}
		if time.Now().After(deadline) {
			return nil, api.ErrWaitTimeout.Errorf("the archive has not caught up after %v: %s", limit, cmp.Or(leader.Error, cause))
		}
		if wait.For(ctx, archivePollInterval) != nil {
			return nil, cmp.Or(c.ctx.Err(), errStopped())
		}
	}
}
