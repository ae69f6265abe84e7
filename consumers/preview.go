package consumers

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

// Counting what a reset does may read a whole topic, so no command does it. Only reads
// call the functions of this file.

// Preview is what a reset would do in one state.
type Preview struct {
	api.ResetEffect
	Bounds command.ResetBounds
	// After is the consumer as the reset would leave it.
	After *Consumer
}

// shown is the content of a preview's token.
type shown struct {
	stamp                uint64
	head                 api.Position
	repeated, passedOver int64
}

// previewToken shares its numbering with the kinds of [Token].
const previewToken = 16

func (s shown) seal() string {
	var b []byte
	for _, n := range [...]uint64{s.stamp, uint64(s.head), uint64(s.repeated), uint64(s.passedOver)} {
		b = binary.AppendUvarint(b, n)
	}
	return encoded.SealToken(previewToken, b)
}

func (c *Consumer) openPreview(env *Env, req *command.Reset) (shown, *api.Error) {
	d := encoded.OpenToken(previewToken, req.Preview)
	s := shown{d.Uint(), api.Position(d.Uint()), int64(d.Uint()), int64(d.Uint())}
	switch {
	case !d.Done():
		return s, validate.Invalid("preview", "%.80q is not a preview; pass the one from a dry run, unchanged", req.Preview)
	case s.stamp != c.previewStamp(env, req):
		return s, api.ErrConflict.Errorf("the preview is of another move, or %s has been reset, rebuilt or declared anew since; preview it again", c.Key)
	}
	return s, nil
}

// previewStamp ties a preview to its move, and to the checkpoints that it was made for.
func (c *Consumer) previewStamp(env *Env, req *command.Reset) uint64 {
	move := api.Reset{To: req.To, Topic: req.Topic, Partition: req.Partition}
	move.To.Time = move.To.Time.UTC()
	b := append(store.Encode(move), env.History...)
	b = binary.AppendUvarint(binary.AppendUvarint(b, uint64(c.ID)), uint64(c.Settings.Version))
	for i := range c.Slots {
		b = binary.AppendUvarint(b, c.Slots[i].Revision)
	}
	return xxhash.Sum64(b)
}

// PreviewReset counts what a reset would do. If the request names an earlier preview,
// it refuses a reset that would do more than that one showed.
func (c *Consumer) PreviewReset(ctx context.Context, state *Env, req *command.Reset) (*Preview, error) {
	serial := c.Generation
	for _, l := range c.Group.Leases {
		serial = max(serial, uint64(l.Epoch))
	}
	env := &Env{Reader: state.Reader, Timeline: state.Timeline, Now: state.Now, Serial: func() uint64 { serial++; return serial }}
	pv := &Preview{Bounds: command.ResetBounds{Head: new(env.Head)}, After: c.Clone()}
	var earlier shown
	if req.Preview != "" {
		var err *api.Error
		if earlier, err = c.openPreview(env, req); err != nil {
			return nil, err
		}
		pv.Bounds = command.ResetBounds{Head: &earlier.head, Forward: earlier.repeated == 0}
	}

	moves := map[int]*move{} // by slot
	after := pv.After
	if err := after.reset(env, req, pv.Bounds, func(p Part, to api.Position) { moves[p.Index] = after.newMove(env, p, to) }); err != nil {
		return nil, err
	}
	if err := after.countMoves(ctx, env, moves); err != nil {
		return nil, err
	}
	for p := range after.Parts(env) {
		m := moves[p.Index]
		if m == nil {
			continue
		}
		pv.Repeated, pv.PassedOver, pv.DroppedJobs = pv.Repeated+m.Repeated, pv.PassedOver+m.PassedOver, pv.DroppedJobs+m.droppedJobs
		if m.Repeated+m.PassedOver > 0 {
			pv.Moves = append(pv.Moves, m.ResetMove)
		}
	}
	if req.Preview != "" && (pv.Repeated > earlier.repeated || pv.PassedOver > earlier.passedOver) {
		return nil, api.ErrConflict.Errorf("%s has gone on since the preview: the reset would now repeat %d records and pass over %d, where it showed %d and %d; pause it, and preview again",
			c.Key, pv.Repeated, pv.PassedOver, earlier.repeated, earlier.passedOver)
	}
	if env.Uses(2) {
		pv.Preview = shown{c.previewStamp(env, req), *pv.Bounds.Head, pv.Repeated, pv.PassedOver}.seal()
		after.Undelivered.Reset += pv.PassedOver
	}
	after.Settle(env)
	return pv, nil
}

// move is the count for one slot.
type move struct {
	api.ResetMove
	// reached is how far the consumer had come. Records through it are taken as done,
	// and later ones as not, once newMove has allowed for the exceptions.
	reached     api.Position
	droppedJobs int64
}

// newMove must be called before the slot is reset.
func (c *Consumer) newMove(env *Env, p Part, to api.Position) *move {
	m := &move{ResetMove: api.ResetMove{Topic: p.Source.Name, Partition: p.Partition, From: p.Checkpoint, To: to}, reached: p.pastStart(env, p.Checkpoint)}
	switch {
	case p.Unset: // It is owed nothing, and has done nothing.
		m.reached = to
	case c.IsQueue():
		m.reached = p.pastStart(env, p.Frontier)
		c.eachWaiting(env, p, func(position api.Position, stillRead bool) {
			if position > to && stillRead {
				m.Repeated--
			} else {
				m.PassedOver++
				m.droppedJobs++
			}
		})
	}
	for skip, rest := p.Skips.first(); skip != 0; skip, rest = rest.first() {
		switch {
		case !holds(env, p.Topic, skip):
		case skip <= to: // It is on the account already.
			m.PassedOver--
		default:
			m.Repeated++
		}
	}
	return m
}

// eachWaiting calls fn for the records behind a queue's frontier that are not done.
func (c *Consumer) eachWaiting(env *Env, p Part, fn func(position api.Position, stillRead bool)) {
	for j := range c.jobsOf(env, p, log.End) {
		if !j.Bookmark && holds(env, p.Topic, j.Position) {
			fn(j.Position, c.reads(env, p.Topic, j.Position))
		}
		if j.Newest > j.Position {
			for rec := range env.Each(log.Range{Topic: p.Topic, After: j.Position, Through: j.Newest, Key: j.Key, Types: c.Settings.Types}) {
				fn(rec.Position, true)
			}
		}
	}
}

// holds reports whether a record that t once had is still there.
func holds(env *Env, t *log.Topic, position api.Position) bool {
	if position > max(t.RemovedThrough, t.CompactedThrough, t.TombstonesThrough) {
		return true
	}
	_, held := env.Get(t, position)
	return held
}

// reads reports whether a record has one of the consumer's types. A job that an earlier
// version left may have another.
func (c *Consumer) reads(env *Env, t *log.Topic, position api.Position) bool {
	if !slices.ContainsFunc(c.Former, func(d Definition) bool { return !slices.Equal(d.Types, c.Settings.Types) }) {
		return true
	}
	_, found := env.First(log.Range{Topic: t, After: position - 1, Through: position, Types: c.Settings.Types})
	return found
}

// countMoves adds the records between where each slot had come and where it goes.
func (c *Consumer) countMoves(ctx context.Context, env *Env, moves map[int]*move) error {
	add := func(m *move, records int64) {
		if m.To > m.reached {
			m.PassedOver += records
		} else {
			m.Repeated += records
		}
	}
	first := map[string]int{} // each topic's first slot
	ranges := c.Ranges(env, func(p Part) log.Window {
		first[p.Source.Name] = p.Index - p.Partition
		m := moves[p.Index]
		if m == nil {
			return log.Window{}
		}
		w := log.Window{After: min(m.reached, m.To), Through: max(m.reached, m.To)}
		if len(c.Settings.Types) > 0 || p.Topic.IsReadModel() {
			return w
		}
		add(m, p.count(env, w))
		return log.Window{}
	})
	for rec, matched := range env.Scan(false, ranges...) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if matched {
			add(moves[first[rec.Topic]+rec.Partition], 1)
		}
	}
	return nil
}

// count returns the records in a window, of any type, from the index alone. Under
// compaction it is an upper bound.
func (p Part) count(env *Env, w log.Window) int64 {
	if w.After >= w.Through {
		return 0
	}
	return env.Backlog(p.Topic, p.Partition, w.After).Records - env.Backlog(p.Topic, p.Partition, w.Through).Records
}
