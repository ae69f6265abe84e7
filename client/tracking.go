package client

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client/internal/runner"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

// An instance tells the cluster of two things before it does them: passing over a record
// that has no handler, and a read that a rebuild might not repeat. The cluster then
// refuses the code, or the rebuild, that would give other rows unnoticed.

const (
	// noteTimeout bounds how long a SQL transaction stays open for a cluster out of reach.
	noteTimeout = 5 * time.Second
	// maxConsults bounds what an instance remembers of having told.
	maxConsults = 10_000
)

// send makes a note's call. Its failure is no fault of the record in hand.
func send[In any](ctx context.Context, c *Client, op wire.Typed[In, wire.Empty], note *In) error {
	ctx, cancel := context.WithTimeout(ctx, noteTimeout)
	defer cancel()
	if _, err := op.Call(ctx, c.conn(), note); err != nil {
		return Transient(errors.New(err.Error())) // Its code must not pass for the page's.
	}
	return nil
}

// passOver has the cluster count those of the records that have no handler.
func (d *dispatcher[X]) passOver(ctx context.Context, records []runner.Record) error {
	if d.local != nil {
		return nil // It keeps its own count.
	}
	type group struct{ lease, recordType string }
	index, req := map[group]int{}, wire.PassOverRequest{ConsumerKey: d.declaration.ConsumerKey}
	var f encoded.Fields
	for i := range records {
		r := &records[i]
		if r.Body.Parse(&f); d.byType[string(f.Type)] != nil {
			continue
		}
		g := group{r.Lease, string(f.Type)}
		at, listed := index[g]
		if !listed {
			at, index[g] = len(req.Records), len(req.Records)
			req.Records = append(req.Records, wire.Unhandled{Lease: g.lease, Type: g.recordType})
		}
		req.Records[at].Positions = append(req.Records[at].Positions, r.Position)
	}
	return send(ctx, d.client, wire.PassOver, &req)
}

// consults is the reads that the cluster has been told of.
type consults struct {
	mu   sync.Mutex
	told map[wire.ConsultRequest]bool
}

func (c *consults) has(req wire.ConsultRequest) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.told[req]
}

func (c *consults) add(req wire.ConsultRequest) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.told == nil || len(c.told) >= maxConsults {
		c.told = map[wire.ConsultRequest]bool{}
	}
	c.told[req] = true
}

// consult is called before a read of a topic, or of all if that is empty. Past says that
// the read goes no further than the record in hand. H may be nil.
func (h *handling) consult(ctx context.Context, topic string, past bool) error {
	if h == nil || h.def.declaration.Type != api.Projection {
		return nil
	}
	if err := validate.Name("topic", cmp.Or(topic, "all")); err != nil {
		return err
	}
	def := h.def
	if def.local != nil && !past && !def.cfg.ReadAgain {
		return api.ErrInvalid.Errorf("%s replays at each start, so this read of %q would give each process other rows; read with Until at the record's position, or set ReadAgain to accept that",
			def.declaration.ConsumerKey, topic)
	}
	req := wire.ConsultRequest{ConsumerKey: def.declaration.ConsumerKey, Lease: h.record.Load().Lease, Topic: topic, Past: past}
	if def.local != nil || def.consults.has(req) {
		return nil
	}
	err := send(ctx, def.client, wire.Consult, &req)
	if err == nil {
		def.consults.add(req)
	}
	return err
}

// consult is called before the transaction reads a topic at its head.
func (tx *Tx) consult(ctx context.Context, topic string) error {
	if tx.page != nil && tx.page.owns(topic) {
		return nil
	}
	return cmp.Or(tx.handling, handlingOf(ctx)).consult(ctx, topic, false)
}

// consultQuery is consult for each of a query's topics.
func (h *handling) consultQuery(ctx context.Context, q *Query) error {
	if len(q.Topics) == 0 {
		return h.consult(ctx, q.Topic, h.isPast(q))
	}
	for _, topic := range q.Topics {
		if err := h.consult(ctx, topic, h.isPast(q)); err != nil {
			return err
		}
	}
	return nil
}

// isPast reports whether a query goes no further than the record in hand, so that no
// new record can change its answer.
func (h *handling) isPast(q *Query) bool {
	last := q.Until
	if q.Reverse {
		last = 0
		if q.Cursor == "" && (q.Start.Kind == api.StartFrom || q.Start.Kind == api.StartAfter) {
			last = q.Start.Position
		}
	}
	return h != nil && 0 < last && last <= h.record.Load().Position
}
