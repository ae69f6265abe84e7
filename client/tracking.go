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

// An instance reports two things to the cluster before it does them: passing over a record
// that has no handler, and a read that a rebuild might not be able to repeat. The cluster
// can then refuse a new version, or a rebuild, that would silently produce different rows.

const (
	// trackingTimeout bounds how long a SQL transaction stays open for an unreachable cluster.
	trackingTimeout = 5 * time.Second
	// maxReportedReads bounds the cache of reads that have been reported.
	maxReportedReads = 10_000
)

// sendTracking sends one such report. A failure is transient, since it is not the record's fault.
func sendTracking[In any](ctx context.Context, c *Client, op wire.Typed[In, wire.Empty], req *In) error {
	ctx, cancel := context.WithTimeout(ctx, trackingTimeout)
	defer cancel()
	if _, err := op.Call(ctx, c.conn(), req); err != nil {
		return Transient(errors.New(err.Error())) // Drop the code, which would be taken for the page's.
	}
	return nil
}

// reportUnhandled tells the cluster which of the records have no handler.
func (d *dispatcher[X]) reportUnhandled(ctx context.Context, records []runner.Record) error {
	if d.inMemory != nil {
		return nil // A view counts them when it commits a page.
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
	return sendTracking(ctx, d.client, wire.PassOver, &req)
}

// reportedReads caches the reads that the cluster has been told of.
type reportedReads struct {
	mu   sync.Mutex
	seen map[wire.ConsultRequest]bool
}

func (c *reportedReads) has(req wire.ConsultRequest) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.seen[req]
}

func (c *reportedReads) add(req wire.ConsultRequest) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.seen == nil || len(c.seen) >= maxReportedReads {
		c.seen = map[wire.ConsultRequest]bool{}
	}
	c.seen[req] = true
}

// consult reports a handler's read of a topic, or of all topics if that is empty, and must
// precede the read. Past says that the read ends at or before the record being handled.
// Outside a handler h is nil, and nothing is reported.
func (h *handling) consult(ctx context.Context, topic string, past bool) error {
	if h == nil || h.def.declaration.Type != api.Projection {
		return nil
	}
	if err := validate.Name("topic", cmp.Or(topic, "all")); err != nil {
		return err
	}
	def := h.def
	if def.inMemory != nil && !past && !def.cfg.ReadAgain {
		return api.ErrInvalid.Errorf("%s replays at each start, so this read of %q would give each process other rows; read with Until at the record's position, or set ReadAgain to accept that",
			def.declaration.ConsumerKey, topic)
	}
	req := wire.ConsultRequest{ConsumerKey: def.declaration.ConsumerKey, Lease: h.record.Load().Lease, Topic: topic, Past: past}
	if def.inMemory != nil || def.reportedReads.has(req) {
		return nil
	}
	err := sendTracking(ctx, def.client, wire.Consult, &req)
	if err == nil {
		def.reportedReads.add(req)
	}
	return err
}

// consult must precede the transaction's read of a topic's current contents.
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

// isPast reports whether a query ends at or before the record being handled, so that no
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
