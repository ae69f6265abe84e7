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

// Counting a reset's effect can read a whole topic, which is too slow for a command. The
// functions in this file run only in reads.

// Preview is what a reset would do in one state.
type Preview struct {
	api.ResetEffect
	Bounds command.ResetBounds
	// After is the consumer as the reset would leave it.
	After *Consumer
}

// previewToken is what a preview showed, for the reset that confirms it.
type previewToken struct {
	stamp                uint64
	head                 api.Position
	repeated, passedOver int64
}

func (s previewToken) encode() string {
	return encodeToken(previewTokenKind, s.stamp, uint64(s.head), uint64(s.repeated), uint64(s.passedOver))
}

func (c *Consumer) decodePreview(env *Env, req *command.Reset) (previewToken, *api.Error) {
	d := encoded.OpenToken(byte(previewTokenKind), req.Preview)
	s := previewToken{d.Uint(), api.Position(d.Uint()), int64(d.Uint()), int64(d.Uint())}
	switch {
	case !d.Done():
		return s, validate.Invalid("preview", "%.80q is not a preview; pass the one from a dry run, unchanged", req.Preview)
	case s.stamp != c.previewStamp(env, req):
		return s, api.ErrConflict.Errorf("the preview is of another move, or %s has been reset, rebuilt or declared anew since; preview it again", c.Key)
	}
	return s, nil
}

// previewStamp is a hash that ties a preview to its request, and to the revisions of the
// checkpoints.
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

// PreviewReset counts what a reset would do. If the request names an earlier preview, it refuses
// a reset that would repeat or pass over more records than that one showed.
func (c *Consumer) PreviewReset(ctx context.Context, state *Env, req *command.Reset) (*Preview, error) {
	serial := c.Generation
	for _, l := range c.Leases {
		serial = max(serial, uint64(l.Epoch))
	}
	env := &Env{Reader: state.Reader, Timeline: state.Timeline, Now: state.Now, Serial: func() uint64 { serial++; return serial }}
	pv := &Preview{Bounds: command.ResetBounds{Head: new(env.Head)}, After: c.Clone()}
	var earlier previewToken
	if req.Preview != "" {
		var err *api.Error
		if earlier, err = c.decodePreview(env, req); err != nil {
			return nil, err
		}
		pv.Bounds = command.ResetBounds{Head: &earlier.head, Forward: earlier.repeated == 0}
	}

	moves := map[int]*slotMove{} // by slot
	after := pv.After
	if err := after.reset(env, req, pv.Bounds, func(p SlotRef, to api.Position) { moves[p.Index] = after.newSlotMove(env, p, to) }); err != nil {
		return nil, err
	}
	if err := after.countMoves(ctx, env, moves); err != nil {
		return nil, err
	}
	for p := range after.SlotRefs(env) {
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
		pv.Preview = previewToken{c.previewStamp(env, req), *pv.Bounds.Head, pv.Repeated, pv.PassedOver}.encode()
		after.Undelivered.Reset += pv.PassedOver
	}
	after.Reconcile(env)
	return pv, nil
}

// slotMove is a reset's effect on one slot.
type slotMove struct {
	api.ResetMove
	// reached is how far the consumer had come. The count treats the records through it as done
	// and later ones as not done. newSlotMove corrects for the exceptions.
	reached     api.Position
	droppedJobs int64
}

// newSlotMove must be called before the slot is reset.
func (c *Consumer) newSlotMove(env *Env, p SlotRef, to api.Position) *slotMove {
	m := &slotMove{ResetMove: api.ResetMove{Topic: p.Source.Name, Partition: p.Partition, From: p.Checkpoint, To: to}, reached: p.pastStart(env, p.Checkpoint)}
	switch {
	case p.Unset: // With no checkpoint, nothing is repeated or passed over.
		m.reached = to
	case c.IsQueue():
		m.reached = p.pastStart(env, p.Frontier)
		c.eachUnfinished(env, p, func(position api.Position, stillRead bool) {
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
		case !stillHeld(env, p.Topic, skip):
		case skip <= to: // It is already counted as undelivered.
			m.PassedOver--
		default:
			m.Repeated++
		}
	}
	return m
}

// eachUnfinished calls fn for each record behind a queue's frontier that is not done.
func (c *Consumer) eachUnfinished(env *Env, p SlotRef, fn func(position api.Position, stillRead bool)) {
	for j := range c.OfPartition(env.Rows, p.Topic.ID, p.Partition) {
		if !j.Placeholder && stillHeld(env, p.Topic, j.Position) {
			fn(j.Position, c.readsRecord(env, p.Topic, j.Position))
		}
		if j.LastBlocked > j.Position {
			for rec := range env.Each(j.Behind(p.Topic, c.Settings.Types)) {
				fn(rec.Position, true)
			}
		}
	}
}

// stillHeld reports whether a record of t has not been removed.
func stillHeld(env *Env, t *log.Topic, position api.Position) bool {
	if position > max(t.RemovedThrough, t.CompactedThrough, t.TombstonesThrough, t.ErasedThrough) {
		return true
	}
	_, held := env.Get(t, position)
	return held
}

// readsRecord reports whether a record has one of the consumer's types. A job left by an earlier
// version may not.
func (c *Consumer) readsRecord(env *Env, t *log.Topic, position api.Position) bool {
	if !slices.ContainsFunc(c.FormerVersions, func(d Definition) bool { return !slices.Equal(d.Types, c.Settings.Types) }) {
		return true
	}
	_, found := env.First(log.Range{Topic: t, After: position - 1, Through: position, Types: c.Settings.Types})
	return found
}

// countMoves counts the records between each slot's old and new position.
func (c *Consumer) countMoves(ctx context.Context, env *Env, moves map[int]*slotMove) error {
	add := func(m *slotMove, records int64) {
		if m.To > m.reached {
			m.PassedOver += records
		} else {
			m.Repeated += records
		}
	}
	first := map[string]int{} // each topic's first slot
	ranges := c.Ranges(env, func(p SlotRef) log.Window {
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
