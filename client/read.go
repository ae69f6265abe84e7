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
	// Topic is the topic to read. If it is empty, Topics are read together in position
	// order. If both are empty, all topics are read.
	Topic  string
	Topics []string

	// A record matches if it has the Key, all of the Tags and one of the Types, and is in
	// one of the Partitions. An empty filter matches everything.
	Key        string
	Tags       []string
	Types      []string
	Partitions []int
	// AllKeys confirms that Key is empty on purpose. [Tx.Read] requires it unless there
	// are Tags, so that an accidentally empty key cannot load every key's records.
	AllKeys bool

	// Start defaults to the oldest record held, or to the head in Reverse.
	Start api.Start
	// Cursor continues after the [Page] that it came from. If it is set, Start is ignored.
	Cursor string
	// Until and UntilTime, if set, are the last position and time to read.
	Until     api.Position
	UntilTime time.Time
	// Reverse reads from the newest record to the oldest.
	Reverse bool
	// Limit, if set, is the most records to return.
	Limit int

	// Offsets sets the Offset of each record.
	Offsets bool

	// MaxBytes, if set, bounds the size of each page. A larger record gets a page of its
	// own.
	MaxBytes int
	// Wait makes [Client.Page] a long poll: it waits up to this long for MinBytes (default
	// 1) of records.
	Wait     time.Duration
	MinBytes int

	// Consistency defaults to api.Linearizable.
	Consistency api.Consistency
	// MinPosition makes the read wait until the answering node has this position.
	MinPosition api.Position

	// OnCaughtUp, if set, is called once by [Client.Follow] and [Client.Subscribe], after
	// the last existing record and before the first new one.
	OnCaughtUp func()
}

// Page is one page of a query's results. It may have no records and still advance.
type Page struct {
	Records []api.Record
	// Cursor continues after this page, on any node and at any later time. A read from
	// it fails if records that it has not reached have been lost.
	Cursor string
	// Next is how far the read scanned, and Head the last position in the log.
	Next, Head api.Position
	// CaughtUp is true if the scan reached the head, or the query's Until or UntilTime.
	CaughtUp bool
}

// SkipError tells a subscriber that it fell too far behind, and missed the positions From
// through To. The subscription continues.
type SkipError struct{ From, To api.Position }

func (e *SkipError) Error() string {
	return fmt.Sprintf("the subscriber fell behind and skipped positions %d to %d", e.From, e.To)
}

const (
	// An iterator's pages start small, so that an early break wastes little, and grow
	// until the round trips are negligible.
	firstPageRecords = 256
	fullPageRecords  = api.MaxPageRecords
	// aheadPageRecords is the page size from which the next page is prefetched.
	aheadPageRecords = 4096
	// tailWait is how long a request at the head stays open.
	tailWait = 30 * time.Second
)

func nextPageSize(last int) int { return min(max(last*4, firstPageRecords), fullPageRecords) }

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
		Key: q.Key, Partitions: q.Partitions, Types: q.Types, Tags: q.Tags, Offsets: q.Offsets,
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

// scan starts a query. If ctx is a handler's, it first records that the handler reads the
// topic.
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
	s.req.Limit = nextPageSize(s.req.Limit)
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

// Page returns one page of a query: up to Limit records, or 500 by default. To get the
// next page, repeat the query with the page's Cursor.
func (c *Client) Page(ctx context.Context, q Query) (Page, error) {
	s, err := c.scan(ctx, &q)
	if err != nil {
		return Page{}, err
	}
	s.req.Limit, s.req.Wait, s.req.MinBytes = q.Limit, q.Wait, q.MinBytes
	p, err := value(s.fetch(ctx))
	return Page{Records: p.Records.Decode(), Cursor: p.Cursor, Next: p.Next, Head: p.Head, CaughtUp: p.CaughtUp}, err
}

// Read yields the records that match, in position order, up to the head as it was when the
// loop began. An error is the last thing that it yields. It prefetches at most one page
// and holds nothing on the cluster, so the loop may break at any time.
//
// A record's Value shares memory with its page. Copy it to keep a few records out of many.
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

// Follow is like [Client.Read], but then waits for new records. There is no gap or repeat,
// even if its node fails. It ends at the query's Limit, Until or UntilTime, or after an
// error: ctx has ended, records were removed before they were read, or the cluster stays
// unreachable. Reverse is refused.
func (c *Client) Follow(ctx context.Context, q Query) iter.Seq2[api.Record, error] {
	return c.tail(ctx, q, false)
}

// Subscribe yields the matching records that are appended after the loop starts. A
// subscriber that falls 50,000 records or 32 MiB behind jumps to the head, and gets a
// [*SkipError], after which the loop continues. Any other error ends it. The query must
// have neither Start nor Cursor. Its OnCaughtUp is called once the subscription is in
// place.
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

// Head returns the last position that the log has assigned, or 0 if there is none.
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
	return c.latest(ctx, &wire.LatestRequest{Topic: topic, Key: key})
}

func (c *Client) latest(ctx context.Context, req *wire.LatestRequest) (api.Record, error) {
	if err := handlingOf(ctx).consult(ctx, req.Topic, false); err != nil {
		return api.Record{}, err
	}
	return decoded(wire.Latest.Call(ctx, c.conn(), req))
}

func decoded(r *encoded.Record, err error) (api.Record, error) {
	if err != nil {
		return api.Record{}, err
	}
	return r.Decode(), nil
}

// State yields the latest record of each key that begins with prefix, in key order, and
// leaves out deleted keys. The topic must be a read model. All the records are as of one
// position.
func (c *Client) State(ctx context.Context, topic, prefix string) iter.Seq2[api.Record, error] {
	return sequence(func(yield func(api.Record, error) bool) error {
		return c.state(ctx, wire.StateRequest{Topic: topic, Prefix: prefix}, func(r api.Record) bool { return yield(r, nil) })
	})
}

func (c *Client) state(ctx context.Context, req wire.StateRequest, yield func(api.Record) bool) error {
	if err := handlingOf(ctx).consult(ctx, req.Topic, false); err != nil {
		return err
	}
	return pageThroughState(&req, func() (*wire.StateReply, error) { return wire.State.Call(ctx, c.conn(), &req) }, yield)
}

// pageThroughState yields the records of every page. It advances req, which fetch must send.
func pageThroughState(req *wire.StateRequest, fetch func() (*wire.StateReply, error), yield func(api.Record) bool) error {
	for more := true; more; {
		req.Limit = nextPageSize(req.Limit)
		reply, err := fetch()
		if err != nil {
			return err
		}
		req.Until, more = cmp.Or(req.Until, &reply.Head), reply.More
		for r := range reply.Records.All() {
			record := r.Decode()
			if req.AfterKey = record.Key; !yield(record) {
				return nil
			}
		}
	}
	return nil
}

// sequence makes an iterator of a function, and yields the function's error last.
func sequence[T any](each func(yield func(T, error) bool) error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		if err := each(yield); err != nil {
			var zero T
			yield(zero, err)
		}
	}
}

// Seek finds, in each partition of a topic, the earliest record whose time is at or after
// t. by chooses between the time of the append and the event time.
func (c *Client) Seek(ctx context.Context, topic string, t time.Time, by api.Clock) ([]api.PartitionPosition, error) {
	if err := handlingOf(ctx).consult(ctx, topic, false); err != nil {
		return nil, err
	}
	reply, err := value(wire.Seek.Call(ctx, c.conn(), &wire.SeekRequest{Topic: topic, Time: t, By: by}))
	return reply.Partitions, err
}
