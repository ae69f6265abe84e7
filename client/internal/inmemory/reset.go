package inmemory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

// preview is what a dry run's token holds: a move from one position to another, at a revision.
type preview struct {
	revision uint64
	from, to api.Position
}

func previewPrefix(to api.Start) string {
	return fmt.Sprintf("%s.%d.%d.%s.", to.Kind, to.Position, to.Time.UnixMilli(), to.By)
}

func (v preview) token(to api.Start) string {
	return fmt.Sprintf("%s%d.%d.%d", previewPrefix(to), v.revision, v.from, v.to)
}

func parsePreview(r api.Reset) (v preview, err error) {
	text, same := strings.CutPrefix(r.Preview, previewPrefix(r.To))
	if _, err := fmt.Sscanf(text, "%d.%d.%d", &v.revision, &v.from, &v.to); err != nil || !same {
		return v, validate.Invalid("preview", "%.80q is not a preview of this move; pass the one from its dry run, unchanged", r.Preview)
	}
	return v, nil
}

func (p *Projection) reset(ctx context.Context, r api.Reset) (*api.Report, error) {
	if r.Topic != "" || r.Partition != nil {
		return nil, validate.Invalid("topic", "an in-memory projection has one checkpoint for all its partitions; reset it whole")
	}
	var shown, move preview
	var err error
	if r.Preview == "" {
		shown.to, err = p.resolve(ctx, r.To)
	} else {
		shown, err = parsePreview(r)
	}
	if err != nil {
		return nil, err
	}
	err = p.change(func() (err error) {
		if move, err = p.planMove(r, shown); err == nil && !r.DryRun {
			p.moveTo(move.to, r.To)
		}
		return err
	})
	if err != nil {
		return nil, err
	}

	effect, err := p.count(ctx, move)
	if err != nil && !r.DryRun {
		return nil, api.ErrOutcomeUnknown.Errorf("%s was reset, but what it passed over could not be counted: %v", p.key, err)
	} else if err != nil {
		return nil, err
	}
	if r.DryRun {
		report := p.report(ctx, &move.to)
		effect.Preview = move.token(r.To)
		report.Reset, report.Undelivered.Reset = effect, report.Undelivered.Reset+effect.PassedOver
		return report, nil
	}
	p.mu.Lock()
	p.undelivered.Reset += effect.PassedOver
	p.mu.Unlock()
	return p.report(ctx, &move.to), nil
}

// planMove returns the move that a reset makes now. The caller holds p.mu, as for moveTo.
func (p *Projection) planMove(r api.Reset, shown preview) (preview, error) {
	move := preview{revision: p.revision, from: max(p.place.applied, p.place.inHand), to: shown.to}
	if r.Preview != "" {
		if shown.revision != p.revision || shown.to < shown.from && move.from > shown.from {
			return move, api.ErrConflict.Errorf("%s has gone on or been moved since the preview; pause it, and preview again", p.key)
		}
		if shown.to >= shown.from { // A move forward never turns into one back.
			move.to = max(move.to, move.from)
		}
	}
	switch {
	case move.to < move.from && !r.Force && !r.DryRun:
		return move, validate.Invalid("force", "moving %s back applies records twice; rebuild it, or force the reset", p.key)
	case p.rebuild != nil && (move.to > move.from || p.halt != nil && p.halt.Reason == api.HaltGap):
		return move, &api.Error{Code: api.ErrWrongState, State: p.status(), Detail: fmt.Sprintf(
			"%s is being rebuilt, and a reset that passes over records would give readers its unfinished state; let the rebuild finish", p.key)}
	case p.halt != nil && p.halt.Reason == api.HaltNoCheckpoint:
		move.from = move.to // It is owed nothing.
	}
	return move, nil
}

func (p *Projection) moveTo(after api.Position, start api.Start) {
	p.revision++
	p.journal.open = false
	p.place, p.halt, p.lastError = placeAt(start, after), nil, ""
	if start.Kind == api.StartEarliest {
		p.place.start = start
	}
}

// count reads the records that a move goes over.
func (p *Projection) count(ctx context.Context, move preview) (*api.ResetEffect, error) {
	effect := new(api.ResetEffect)
	for _, topic := range p.settings.Topics {
		after, through := min(move.from, move.to), max(move.from, move.to)
		for after < through {
			page, err := wire.Read.Call(ctx, p.conn, &wire.ReadRequest{Topic: topic, Selection: wire.Selection{
				After: &after, Until: &through, Types: p.settings.Types, Limit: api.MaxPageRecords,
			}})
			if gone, ok := errors.AsType[*api.Error](err); ok && gone.Code == api.ErrHistoryMissing && gone.Oldest > after+1 {
				after = gone.Oldest - 1
				continue
			} else if errors.Is(err, api.ErrTopicNotFound) {
				break
			} else if err != nil {
				return nil, err
			}
			for r := range page.Records.All() {
				tally(effect, move, r)
			}
			if after = page.Next; page.CaughtUp {
				break
			}
		}
	}
	slices.SortFunc(effect.Moves, func(a, b api.ResetMove) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return effect, nil
}

func tally(effect *api.ResetEffect, move preview, r *encoded.Record) {
	i := slices.IndexFunc(effect.Moves, func(m api.ResetMove) bool { return m.Partition == r.Partition && m.Topic == r.Topic })
	if i < 0 {
		i = len(effect.Moves)
		effect.Moves = append(effect.Moves, api.ResetMove{Topic: r.Topic, Partition: r.Partition, From: move.from, To: move.to})
	}
	if move.to > move.from {
		effect.PassedOver++
		effect.Moves[i].PassedOver++
	} else {
		effect.Repeated++
		effect.Moves[i].Repeated++
	}
}
