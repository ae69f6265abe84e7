package client

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

// Query selects records. The zero Query selects the whole log.
type Query struct {
	// Topic is the topic to read. If it is empty, Topics are read together, in
	// position order, and if there are none of those either, all topics.
	Topic  string
	Topics []string

	// A record must have the Key, all of the Tags, one of the Types, and be in one
	// of the Partitions, as far as each is given.
	Key        string
	Tags       []string
	Types      []string
	Partitions []int
	// AllKeys says that Key is empty on purpose. [Tx.Read] needs it, unless there are
	// Tags, so that loading by an empty key cannot give everyone's records.
	AllKeys bool

	// Start defaults to the oldest record held, or to the head in Reverse.
	Start api.Start
	// Cursor, from a [Page], goes on where that ended. It replaces Start.
	Cursor string
	// Until and UntilTime, if set, are the last position and time to read.
	Until     api.Position
	UntilTime time.Time
	Reverse   bool
	// Limit, if set, is the most records to return.
	Limit int

	// MaxBytes, if set, bounds each page. A page holds one record however large.
	MaxBytes int
	// Wait makes [Client.Page] wait this long for MinBytes (default 1) of records.
	Wait     time.Duration
	MinBytes int

	// Consistency defaults to api.Linearizable.
	Consistency api.Consistency
	// MinPosition waits until the answering node holds this position.
	MinPosition api.Position

	// OnCaughtUp, if set, is called once by [Client.Follow], between the last
	// record of history and the first live one.
	OnCaughtUp func()
}

// Page is a stretch of the log. It may be empty and still advance.
type Page struct {
	Records []api.Record
	// Cursor goes on from here, on any node and at any later time. A read from it
	// fails if history that the reader needs has been lost.
	Cursor string
	// Next is how far the read scanned, and Head the last position in the log.
	Next, Head api.Position
	// CaughtUp says that the scan reached the head or the query's own end.
	CaughtUp bool
}

// SkipError tells a subscriber that it fell too far behind and jumped over the
// positions From through To. The subscription goes on.
type SkipError struct{ From, To api.Position }

func (e *SkipError) Error() string {
	return fmt.Sprintf("the subscriber fell behind and skipped positions %d to %d", e.From, e.To)
}

const (
	// A sequence's pages grow from the first size, which is cheap to break out of,
	// to the second, which makes the round trips negligible.
	firstPageRecords = 256
	fullPageRecords  = api.MaxPageRecords
	// aheadPageRecords is the size from which the next page is fetched meanwhile.
	aheadPageRecords = 4096
	// tailWait is how long a request at the head stays open.
	tailWait = 30 * time.Second
)

// scan is a query in progress.
type scan struct {
	backend wire.Backend
	topic   string
	req     wire.ReadAllRequest
	// left is how many records may still be returned, or negative for any number.
	left int
	// ahead is set while the next page is being fetched, or is waiting.
	ahead *prefetch
}

func newScan(b wire.Backend, q *Query) (*scan, error) {
	s := &scan{backend: b, topic: q.Topic, left: cmp.Or(q.Limit, -1), req: wire.ReadAllRequest{Topics: q.Topics, Selection: wire.Selection{
		Cursor: q.Cursor, UntilTime: q.UntilTime, Reverse: q.Reverse, MaxBytes: q.MaxBytes,
		Key: q.Key, Partitions: q.Partitions, Types: q.Types, Tags: q.Tags,
		Freshness: wire.Freshness{Consistency: q.Consistency, MinPosition: q.MinPosition},
	}}}
	switch {
	case q.Topic != "" && len(q.Topics) > 0:
		return nil, validate.Invalid("topics", "give Topic or Topics, not both")
	case q.AllKeys && q.Key != "":
		return nil, validate.Invalid("key", "give Key or AllKeys, not both")
	case q.Limit < 0:
		return nil, validate.Invalid("limit", "%d is negative; leave it 0 for no limit", q.Limit)
	}
	if q.Until > 0 {
		s.req.Until = new(q.Until)
	}
	if q.Cursor != "" {
		return s, nil
	}
	return s, startAt(&s.req.Selection, q.Start)
}

// scan begins a query, which may be a handler's.
func (c *Client) scan(ctx context.Context, q *Query) (*scan, error) {
	if err := handlingOf(ctx).consultQuery(ctx, q); err != nil {
		return nil, err
	}
	return newScan(c.conn(), q)
}

func startAt(s *wire.Selection, start api.Start) error {
	switch start.Kind {
	case "", api.StartEarliest, api.StartLatest:
		s.Start = start.Kind
	case api.StartAfter:
		s.After = &start.Position
	case api.StartFrom:
		s.From = &start.Position
	case api.StartSince:
		if start.By != "" && start.By != api.ByTime {
			return validate.Invalid("start", "a read starts by time, not by %s; use Seek to find the positions", start.By)
		}
		s.Since = start.Time
	default:
		return validate.Invalid("start", "a read cannot start at %q", start.Kind)
	}
	return nil
}

func (s *scan) fetch(ctx context.Context) (*wire.Page, error) {
	if s.topic == "" {
		return wire.ReadAll.Call(ctx, s.backend, &s.req)
	}
	return wire.Read.Call(ctx, s.backend, &wire.ReadRequest{Topic: s.topic, Selection: s.req.Selection})
}

// next returns the next page, and moves on to the one after.
func (s *scan) next(ctx context.Context) (*wire.Page, error) {
	if page, ok, err := s.takeAhead(ctx); ok {
		return page, err
	}
	s.req.Limit = min(max(s.req.Limit*4, firstPageRecords), fullPageRecords)
	if s.left > 0 {
		s.req.Limit = min(s.req.Limit, s.left)
	}
	page, err := s.fetch(ctx)
	if err == nil {
		s.req.Selection = s.req.Continue(page.Cursor)
	}
	return page, err
}

// emit yields a record, and reports whether more are wanted.
func (s *scan) emit(r api.Record, yield func(api.Record, error) bool) bool {
	s.left--
	return yield(r, nil) && s.left != 0
}

// Page returns one page of a query: up to Limit records, or 500.
func (c *Client) Page(ctx context.Context, q Query) (Page, error) {
	s, err := c.scan(ctx, &q)
	if err != nil {
		return Page{}, err
	}
	s.req.Limit, s.req.Wait, s.req.MinBytes = q.Limit, q.Wait, q.MinBytes
	p, err := value(s.fetch(ctx))
	return Page{Records: p.Records.Decode(), Cursor: p.Cursor, Next: p.Next, Head: p.Head, CaughtUp: p.CaughtUp}, err
}

// Read yields the records that match, up to where the head was when it began. It
// ends after an error. A long read fetches one page ahead, and the cluster holds
// nothing for it, so break whenever you like.
func (c *Client) Read(ctx context.Context, q Query) iter.Seq2[api.Record, error] {
	return func(yield func(api.Record, error) bool) {
		s, err := c.scan(ctx, &q)
		defer s.stop()
		var page *wire.Page
		for head := api.Position(0); err == nil; {
			if page, err = s.next(ctx); err != nil {
				break
			}
			head = cmp.Or(head, page.Head)
			last := page.CaughtUp || !q.Reverse && page.Next >= head
			if !last {
				s.readAhead(ctx, page)
			}
			for r := range page.Records.All() {
				if r.Position > head || !s.emit(r.Decode(), yield) {
					return
				}
			}
			if last {
				return
			}
		}
		yield(api.Record{}, err)
	}
}

// Follow yields the records that match and then each new one, with no gap or
// repeat, also when its node fails. It ends at the query's own end, or after an
// error: ctx's, lost history, or a cluster that stays out of reach.
func (c *Client) Follow(ctx context.Context, q Query) iter.Seq2[api.Record, error] {
	return c.tail(ctx, q, false)
}

// Subscribe yields the records that are appended from the start of the loop on. A
// subscriber that falls far behind jumps to the head, and gets a [*SkipError] that
// does not end the sequence. The query must have neither Start nor Cursor; its
// OnCaughtUp is called once the subscription is in place.
func (c *Client) Subscribe(ctx context.Context, q Query) iter.Seq2[api.Record, error] {
	return c.tail(ctx, q, true)
}

func (c *Client) tail(ctx context.Context, q Query, live bool) iter.Seq2[api.Record, error] {
	return func(yield func(api.Record, error) bool) {
		s, err := c.scan(ctx, &q)
		defer s.stop()
		switch {
		case err != nil:
		case q.Reverse:
			err = validate.Invalid("reverse", "new records cannot be followed backwards; use Read")
		case live && (q.Start.Kind != "" || q.Cursor != ""):
			err = validate.Invalid("start", "a subscription starts at the head; use Follow to start elsewhere")
		case live:
			s.req.Start, s.req.Live = api.StartLatest, true
		}
		var page *wire.Page
		for err == nil {
			if page, err = s.next(ctx); err != nil {
				break
			}
			s.readAhead(ctx, page)
			if skip := page.Skipped; skip != nil && !yield(api.Record{}, &SkipError{From: skip.From, To: skip.To}) {
				return
			}
			for r := range page.Records.All() {
				if !s.emit(r.Decode(), yield) {
					return
				}
			}
			if page.CaughtUp && s.req.Wait == 0 {
				s.req.Wait = tailWait
				if q.OnCaughtUp != nil {
					q.OnCaughtUp()
				}
			}
			if page.Ended {
				return
			}
		}
		yield(api.Record{}, err)
	}
}

// Head returns the last position given out.
func (c *Client) Head(ctx context.Context) (api.Position, error) {
	page, err := c.Page(ctx, Query{Start: api.Latest()})
	return page.Head, err
}

// Record returns the record at a position of a topic, or api.ErrRecordNotFound.
func (c *Client) Record(ctx context.Context, topic string, position api.Position) (api.Record, error) {
	if err := handlingOf(ctx).consultQuery(ctx, &Query{Topic: topic, Until: position}); err != nil {
		return api.Record{}, err
	}
	return decoded(wire.GetRecord.Call(ctx, c.conn(), &wire.RecordRequest{Topic: topic, Position: position}))
}

// Latest returns a key's latest record. If it has none, or that is a tombstone,
// the error is api.ErrKeyNotFound.
func (c *Client) Latest(ctx context.Context, topic, key string) (api.Record, error) {
	if err := handlingOf(ctx).consult(ctx, topic, false); err != nil {
		return api.Record{}, err
	}
	return decoded(wire.Latest.Call(ctx, c.conn(), &wire.LatestRequest{Topic: topic, Key: key}))
}

func decoded(r *encoded.Record, err error) (api.Record, error) {
	if err != nil {
		return api.Record{}, err
	}
	return r.Decode(), nil
}

// State yields, in key order, the latest record of each live key of a read-model
// topic that begins with prefix, all as of one position.
func (c *Client) State(ctx context.Context, topic, prefix string) iter.Seq2[api.Record, error] {
	return listState(ctx, c.conn(), wire.StateRequest{Topic: topic, Prefix: prefix})
}

func listState(ctx context.Context, b wire.Backend, req wire.StateRequest) iter.Seq2[api.Record, error] {
	return func(yield func(api.Record, error) bool) {
		if err := handlingOf(ctx).consult(ctx, req.Topic, false); err != nil {
			yield(api.Record{}, err)
			return
		}
		for req := req; ; {
			req.Limit = min(max(req.Limit*4, firstPageRecords), fullPageRecords)
			reply, err := wire.State.Call(ctx, b, &req)
			if err != nil {
				yield(api.Record{}, err)
				return
			}
			req.Until = cmp.Or(req.Until, &reply.Head)
			for r := range reply.Records.All() {
				record := r.Decode()
				if req.AfterKey = record.Key; !yield(record, nil) {
					return
				}
			}
			if !reply.More {
				return
			}
		}
	}
}

// Seek finds, in each partition of a topic, the earliest record whose time by the
// given clock is at or after t.
func (c *Client) Seek(ctx context.Context, topic string, t time.Time, by api.Clock) ([]api.PartitionPosition, error) {
	if err := handlingOf(ctx).consult(ctx, topic, false); err != nil {
		return nil, err
	}
	reply, err := value(wire.Seek.Call(ctx, c.conn(), &wire.SeekRequest{Topic: topic, Time: t, By: by}))
	return reply.Partitions, err
}
