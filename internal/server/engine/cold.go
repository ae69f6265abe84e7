package engine

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/server/cold"
	"github.com/logd/logd/log"
)

const (
	// maxColdBackoff bounds the pause after a round of moves has failed, and between checks for a missing archive.
	maxColdBackoff = 30 * time.Second
	// collectInterval is the longest time between two searches for segments that nothing needs.
	collectInterval = time.Hour
)

// viewRecords is view for a caller that returns records. If fn meets cold ones that are not in the
// cache, it fetches them, with no view held, and calls fn again.
func (e *Engine) viewRecords(ctx context.Context, fn func(*fsm.View) error) error {
	return e.cold.Read(ctx, func(read *log.ColdRead) error { return e.checkRead(e.machine.ReadCold(read, fn)) })
}

// readRecords is readLocal through viewRecords.
func readRecords[Out any](c *call, fn func(*fsm.View) (*Out, error)) (out *Out, _ error) {
	err := c.viewRecords(c.ctx, func(v *fsm.View) (err error) {
		out, err = fn(v)
		return err
	})
	if err != nil {
		return nil, err
	}
	return out, nil
}

func (e *Engine) newColdCache() *cold.Cache {
	return cold.NewCache(e.archive.Bucket, func(work func(context.Context)) bool {
		return e.spawn(func() { work(e.running) })
	})
}

// checkLocalLimits refuses limits that nothing would enforce.
func (e *Engine) checkLocalLimits(r api.Retention) *api.Error {
	const problem = "it moves records to the archive, and this node has none; start every node with --archive first"
	switch {
	case e.archive.Bucket != nil:
	case r.LocalMaxBytes != nil && *r.LocalMaxBytes > 0:
		return validate.Invalid("retention.local_max_bytes", problem)
	case r.LocalMaxAge != nil && *r.LocalMaxAge > 0:
		return validate.Invalid("retention.local_max_age", problem)
	}
	return nil
}

// warnOfMissingArchive is for a node without an archive. It logs once if a topic needs one.
func (e *Engine) warnOfMissingArchive() {
	for pause := upkeepInterval; e.sleep(pause, nil); pause = min(2*pause, maxColdBackoff) {
		needy := peek(e, func(v *fsm.View) *log.Topic {
			for _, t := range v.All() {
				if t.Cold.Records > 0 || t.LocalMaxBytes != 0 || t.LocalMaxAge != 0 {
					return t
				}
			}
			return nil
		})
		if needy != nil {
			e.logger.Error("a topic needs the archive, and this node has none, so it cannot read cold records, and none move; restart it with --archive", "topic", needy.Name, "archive", needy.Cold.Archive)
			return
		}
	}
}

// awaitRewrites waits until the segments that a topic's erasures have reached so far are rewritten.
func (c *call) awaitRewrites(topic string, deadline time.Time) error {
	var left map[api.Position]bool // by last position, which a rewrite keeps
	_, err := awaitView(c, longPoll{deadline: deadline, every: purgeAskInterval}, func(v *fsm.View, last bool) (*struct{}, error) {
		stale := map[api.Position]bool{}
		if t := v.Named(topic); t != nil {
			for s := range v.StaleSegments(t) {
				stale[s.Through] = true
			}
		}
		if left == nil {
			left = stale
		}
		if maps.DeleteFunc(left, func(p api.Position, _ bool) bool { return !stale[p] }); len(left) > 0 && last {
			return nil, api.ErrWaitTimeout
		} else if len(left) > 0 {
			return nil, errNotYet
		}
		return nil, nil
	})
	if err != nil {
		return api.ErrWaitTimeout.Errorf("the key is erased, but up to %d of the topic's segments in the archive have yet to be rewritten; the leader does so by itself, and logs what holds it up", len(left))
	}
	return nil
}

// runCold looks after the cold records while this node leads. The node must have an archive.
func (e *Engine) runCold() {
	mover := &cold.Mover{Node: coldNode{e}, Bucket: e.archive.Bucket, Archive: e.archive.URL}
	e.background.Go(func() { e.runCollector(&cold.Collector{Mover: mover, Keep: e.archive.Keep}) })
	for pause := upkeepInterval; e.sleep(pause, nil); {
		if mover.Node.Term() == 0 {
			pause = upkeepInterval
			continue
		}
		worked, err := mover.Round(e.running)
		if err != nil && e.running.Err() == nil {
			e.logger.Warn("cannot move records to the archive yet", "error", err)
		}
		switch {
		case err != nil && !worked:
			pause = min(max(2*pause, upkeepInterval), maxColdBackoff)
		case worked:
			pause = 0
		default:
			pause = upkeepInterval
		}
	}
}

func (e *Engine) runCollector(collector *cold.Collector) {
	var last time.Time
	for e.sleep(upkeepInterval, nil) {
		if collector.Node.Term() == 0 || time.Since(last) < min(collector.Keep, collectInterval) {
			continue
		}
		last = time.Now()
		if err := collector.Collect(e.running); err != nil && e.running.Err() == nil {
			e.logger.Warn("cannot delete unneeded segments from the archive yet", "error", err)
		}
	}
}

// coldNode is the engine as a [cold.Node].
type coldNode struct{ *Engine }

func (n coldNode) Term() uint64 {
	term, _ := n.replica.LeaderTerm()
	if s := n.shipper.Load(); s == nil || s.Term() != term || s.Progress().Surveyed == 0 {
		return 0
	}
	return term
}

func (n coldNode) CheckShared(ctx context.Context, key string) error {
	var voters, readers int
	for _, a := range n.ask(ctx, question{Probe: key}, askTimeout) {
		var r reply
		answered := a.Err == nil && json.Unmarshal(a.Body, &r) == nil
		if r.Problem != "" {
			return fmt.Errorf("member %q cannot read what the leader writes to %s (%s); give every node the same --archive, on storage that they share", a.Name, n.archive.URL, r.Problem)
		}
		if a.Voter {
			if voters++; answered {
				readers++
			}
		}
	}
	if 2*readers <= voters {
		return fmt.Errorf("only %d of %d voters have confirmed that they can read %s", readers, voters, n.archive.URL)
	}
	return nil
}

// answerProbe is a member's answer to [coldNode.CheckShared].
func (e *Engine) answerProbe(ctx context.Context, key string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout/2)
	defer cancel()
	var r reply
	if err := cold.ReadProbe(ctx, e.archive.Bucket, key); err != nil {
		r.Problem = strings.ToValidUTF8(err.Error(), "?")
	}
	return json.Marshal(r)
}

func (n coldNode) Read(ctx context.Context, fn func(*fsm.View) error) error {
	return n.viewRecords(ctx, fn)
}

func (n coldNode) Clock(v *fsm.View) *log.Timeline { return n.nextClock(v) }

func (n coldNode) Barrier(ctx context.Context) error {
	return proposeAndApply(ctx, n.Engine, fsm.Tick, &command.None{})
}

func (n coldNode) PutSegment(ctx context.Context, req *command.PutSegment) error {
	return proposeAndApply(ctx, n.Engine, fsm.PutSegment, req)
}

func (n coldNode) FillCopies(ctx context.Context, req *command.FillCopies) error {
	return proposeAndApply(ctx, n.Engine, fsm.FillCopies, req)
}

// proposeAndApply makes one attempt at a command, and returns once this node has applied it.
func proposeAndApply[In, Out any](ctx context.Context, e *Engine, cmd fsm.Command[In, Out], in *In) error {
	_, index, err := propose(ctx, e, cmd, in, command.RequestID{})
	if err != nil {
		return err
	}
	return e.replica.WaitApplied(ctx, index)
}

// nextClock returns the cluster's clock as the next entry will find it.
func (e *Engine) nextClock(v *fsm.View) *log.Timeline {
	now := *v.Timeline
	now.Advance(e.replica.Now().UnixMilli(), v.Age)
	return &now
}
