package inmemory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client/internal/runner"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

// move is a reset of the checkpoint, planned at a revision. A dry run's preview token encodes one.
type move struct {
	revision uint64
	from, to api.Position
}

func previewPrefix(to api.Start) string {
	return fmt.Sprintf("%s.%d.%d.%s.", to.Kind, to.Position, to.Time.UnixMilli(), to.By)
}

func (m move) token(to api.Start) string {
	return fmt.Sprintf("%s%d.%d.%d", previewPrefix(to), m.revision, m.from, m.to)
}

func parsePreview(r api.Reset) (m move, err error) {
	text, same := strings.CutPrefix(r.Preview, previewPrefix(r.To))
	if _, err := fmt.Sscanf(text, "%d.%d.%d", &m.revision, &m.from, &m.to); err != nil || !same {
		return m, validate.Invalid("preview", "%.80q is not a preview of this move; pass the one from its dry run, unchanged", r.Preview)
	}
	return m, nil
}

func (p *Projection) reset(ctx context.Context, r api.Reset) (*api.Report, error) {
	if r.Topic != "" || r.Partition != nil {
		return nil, validate.Invalid("topic", "an in-memory projection has one checkpoint for all its partitions; reset it whole")
	}
	var shown, m move
	var err error
	if r.Preview == "" {
		shown.to, err = p.resolve(ctx, r.To)
	} else {
		shown, err = parsePreview(r)
	}
	if err != nil {
		return nil, err
	}
	err = p.update(func() (err error) {
		if m, err = p.planMove(r, shown); err != nil || r.DryRun {
			return err
		}
		// A running page may end early. If it has overtaken the move, it keeps its lease, since
		// moving the checkpoint to the page's end would lose the records that it did not reach.
		if overtaken := m.to > shown.to; !overtaken || p.currentPage() == nil {
			p.moveTo(m.to, r.To)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}

	effect, err := p.countEffect(ctx, m)
	if err != nil && !r.DryRun {
		return nil, api.ErrOutcomeUnknown.Errorf("%s was reset, but what it passed over could not be counted: %v", p.key, err)
	} else if err != nil {
		return nil, err
	}
	if r.DryRun {
		report := p.report(ctx, &m.to)
		effect.Preview = m.token(r.To)
		report.Reset, report.Undelivered.Reset = effect, report.Undelivered.Reset+effect.PassedOver
		return report, nil
	}
	p.mu.Lock()
	p.undelivered.Reset += effect.PassedOver
	p.mu.Unlock()
	return p.report(ctx, &m.to), nil
}

// planMove returns the move that a reset would make now, or refuses it.
// The caller holds p.mu, as for the next two methods.
func (p *Projection) planMove(r api.Reset, shown move) (move, error) {
	m := move{revision: p.revision, from: p.progress.applied, to: shown.to}
	if page := p.currentPage(); page != nil {
		m.from = page.Leases[0].To // Its handlers may have reached any of its records.
	}
	if r.Preview != "" {
		if shown.revision != p.revision || shown.to < shown.from && m.from > shown.from {
			return m, api.ErrConflict.Errorf("%s has gone on or been moved since the preview; pause it, and preview again", p.key)
		}
		if shown.to >= shown.from { // If the projection has overtaken a move forward, it stays where it is.
			m.to = max(m.to, m.from)
		}
	}
	switch {
	case m.to < m.from && !r.Force && !r.DryRun:
		return m, validate.Invalid("force", "moving %s back applies records twice; rebuild it, or force the reset", p.key)
	case p.rebuild != nil && (m.to > m.from || p.isHalted(api.HaltGap)):
		return m, &api.Error{Code: api.ErrWrongState, State: p.status(), Detail: fmt.Sprintf(
			"%s is being rebuilt, and a reset that passes over records would give readers its unfinished state; let the rebuild finish", p.key)}
	case p.isHalted(api.HaltNoCheckpoint):
		m.from = m.to // Without a checkpoint, no record counts as passed over.
	}
	return m, nil
}

// currentPage returns the running page, unless a reset or a rebuild has fenced it.
func (p *Projection) currentPage() *runner.Page {
	if p.applying == nil || p.applying.Leases[0].Token != p.token() {
		return nil
	}
	return p.applying
}

func (p *Projection) moveTo(after api.Position, start api.Start) {
	p.revision++
	p.journal.endSpan()
	p.progress, p.halt, p.lastError = progressAt(start, after), nil, ""
	if start.Kind == api.StartEarliest {
		p.progress.start = start
	}
}

// countEffect reads and counts the records that a move passes over or repeats.
func (p *Projection) countEffect(ctx context.Context, m move) (*api.ResetEffect, error) {
	effect := new(api.ResetEffect)
	for _, topic := range p.settings.Topics {
		after, through := min(m.from, m.to), max(m.from, m.to)
		for after < through {
			page, err := wire.Read.Call(ctx, p.Conn, &wire.ReadRequest{Topic: topic, Selection: wire.Selection{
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
				countRecord(effect, m, r)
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

func countRecord(effect *api.ResetEffect, m move, r *encoded.Record) {
	i := slices.IndexFunc(effect.Moves, func(seen api.ResetMove) bool { return seen.Partition == r.Partition && seen.Topic == r.Topic })
	if i < 0 {
		i = len(effect.Moves)
		effect.Moves = append(effect.Moves, api.ResetMove{Topic: r.Topic, Partition: r.Partition, From: m.from, To: m.to})
	}
	if m.to > m.from {
		effect.PassedOver++
		effect.Moves[i].PassedOver++
	} else {
		effect.Repeated++
		effect.Moves[i].Repeated++
	}
}
