package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/protocol/wire"
)

// The log workload commits to two topics at once, and reads them in every way. Each
// read must match a range of the log that the nodes hold in the end.
var logWorkload = workload{
	name: "log", start: startLog, check: checkLog,
	quota: map[string]int{"log.commit": 100, "log.read": 100, "log.follow": 10, "log.stream": 5, "log.backup": 1},
}

var logTopics = []string{"log.a", "log.b"}

// logCommit is a commit of Count records, whose IDs are ID/0, ID/1 and so on.
type logCommit struct {
	ID    string       `json:"id"`
	Count int          `json:"count"`
	Via   string       `json:"via"`
	First api.Position `json:"first,omitzero"`
}

func (c logCommit) recordID(i int) string { return fmt.Sprintf("%s/%d", c.ID, i) }

// logPage says that Records are all that the log holds after After and through Next,
// or all with Key.
type logPage struct {
	After   api.Position `json:"after"`
	Next    api.Position `json:"next"`
	Key     string       `json:"key,omitzero"`
	Records []entry      `json:"records"`
	// Fresh says that the read was linearizable, so that Head covers every commit before it.
	Fresh bool         `json:"fresh,omitzero"`
	Head  api.Position `json:"head,omitzero"`
	// TimeFellAt is a record whose time is before the previous one's.
	TimeFellAt api.Position `json:"time_fell_at,omitzero"`
	// TimeAheadAt is one whose time is more than maxTimeAhead in the future.
	TimeAheadAt api.Position `json:"time_ahead_at,omitzero"`
}

// maxTimeAhead is above the jumps of a lone node's clock. A larger one, on one node of
// several, must never reach a record.
const maxTimeAhead = time.Minute

func (page *logPage) setRecords(records []api.Record) {
	page.Records = entriesOf(records)
	for i, rec := range records {
		if i > 0 && rec.Time.Before(records[i-1].Time) {
			page.TimeFellAt = rec.Position
		}
		if time.Until(rec.Time) > maxTimeAhead {
			page.TimeAheadAt = rec.Position
		}
	}
}

func logKey(p *process) string { return fmt.Sprint("k", p.IntN(12)) }

func startLog(ctx context.Context, r *run) (func(context.Context) error, error) {
	if err := r.declare(ctx, api.TopicSettings{Partitions: 3}, logTopics...); err != nil {
		return nil, err
	}
	r.each("log-writer", 4, 60*time.Millisecond, writeLog)
	r.spawn("log-reader", 3, 80*time.Millisecond, readLog)
	r.spawn("log-follower", 1, 10*time.Millisecond, followLog)
	r.spawn("log-streamer", 1, 50*time.Millisecond, streamLog)
	backups := &backups{}
	r.each("backup", 1, 3*time.Second, backups.take)

	return func(ctx context.Context) error {
		head, err := r.direct.Head(ctx)
		if err != nil {
			return err
		}
		for _, g := range r.gateways {
			page := &logPage{}
			err := r.process("final").record("log.final", g.node.Name, page, func() error { return page.readWhole(ctx, g.direct, head) })
			if err != nil {
				return err
			}
		}
		return backups.restore(ctx, r)
	}, nil
}

// readWhole reads what one node holds, through a position.
func (page *logPage) readWhole(ctx context.Context, node wire.Backend, through api.Position) error {
	var records []api.Record
	for page.Next < through {
		reply, err := wire.ReadAll.Call(ctx, node, &wire.ReadAllRequest{Topics: logTopics, Selection: wire.Selection{
			After: new(page.Next), Until: &through, Limit: api.MaxPageRecords,
			Freshness: wire.Freshness{Consistency: api.Local, MinPosition: through},
		}})
		if err != nil {
			return err
		}
		records, page.Next = append(records, reply.Records.Decode()...), reply.Next
	}
	page.setRecords(records)
	return nil
}

func writeLog(ctx context.Context, p *process) {
	v := &logCommit{ID: p.newID(), Count: 1 + p.IntN(4), Via: pick(p, []string{"plain", "request-id", "idempotency-key", "client"})}
	var commit api.Commit
	padding := 200
	if p.oneIn(8) {
		padding = 6 << 10 // Enough to be kept in a blob file.
	}
	for i := range v.Count {
		commit.Records = append(commit.Records, draft(pick(p, logTopics), logKey(p), v.recordID(i), p.IntN(padding)))
	}
	note := func(done api.Committed, err error) error {
		v.First = done.First
		return err
	}
	switch v.Via {
	case "plain":
		_ = p.recordAtAnyNode("log.commit", v, func(node nodeClient) error { return note(node.commit(ctx, wire.RequestID{}, commit)) })
	case "request-id":
		_ = p.recordAtAnyNode("log.commit", v, func(node nodeClient) error { return note(node.commit(ctx, newRequestID(), commit)) })
	case "client":
		_ = p.record("log.commit", "", v, func() error { return note(p.client.Commit(ctx, commit)) })
	default:
		commit.IdempotencyKey = v.ID
		_ = p.record("log.commit", "", v, func() error {
			var errs []error // One unknown among them makes the whole unknown.
			for range 4 {
				g := pick(p, p.gateways)
				err := note(pick(p, []nodeClient{g.binary, g.json}).commit(ctx, wire.RequestID{}, commit))
				if err == nil {
					return nil
				}
				errs = append(errs, err)
			}
			return errors.Join(errs...)
		})
	}
}

// readLog tails the log from node to node, and now and then looks back at one key.
func readLog(p *process) func(context.Context) {
	var next api.Position
	return func(ctx context.Context) {
		page := &logPage{After: next, Fresh: !p.oneIn(3)}
		if p.oneIn(4) {
			page.Key, page.After = logKey(p), next-min(next, api.Position(p.IntN(2000)))
		}
		req := wire.Selection{After: &page.After, Key: page.Key, Limit: 1 + p.IntN(200)}
		if !page.Fresh {
			req.Consistency = api.Local
		}
		err := p.recordAtAnyNode("log.read", page, func(node nodeClient) error {
			reply, err := node.read(ctx, logTopics, req)
			if err == nil {
				page.Next, page.Head = reply.Next, reply.Head
				page.setRecords(reply.Records)
			}
			return err
		})
		if err == nil && page.Key == "" {
			next = page.Next
		}
	}
}

// followLog records what the Go client's Follow yields, some records at a time.
func followLog(p *process) func(context.Context) {
	var next api.Position
	return func(ctx context.Context) {
		page := &logPage{After: next, Next: next}
		_ = p.record("log.follow", "", page, func() error {
			var records []api.Record
			for rec, err := range p.client.Follow(ctx, client.Query{Topics: logTopics, Start: api.After(next), Limit: 60}) {
				if err != nil && records == nil {
					return err
				} else if err == nil {
					records, next = append(records, rec), rec.Position
				}
			}
			page.Next = next
			page.setRecords(records)
			return nil
		})
	}
}

// streamLog records the streaming routes, and resumes by cursor on another node.
func streamLog(p *process) func(context.Context) {
	var last recordPage
	return func(ctx context.Context) {
		g, page := pick(p, p.gateways), &logPage{After: last.Next}
		_ = p.record("log.stream", g.node.Name, page, func() error {
			reply, err := g.json.stream(ctx, logTopics, last.Cursor, pick(p, []string{ndjsonType, eventStreamType}), 60)
			if reply.Cursor == "" || errors.Is(err, api.ErrInvalid) {
				return err
			}
			last, page.Next = reply, reply.Next
			page.setRecords(reply.Records)
			return nil
		})
	}
}

func checkLog(c *checker) {
	final, found := finalOf[logPage](c, "log.final")
	if !found {
		return
	}
	log, commits := final.v.Records, opsOf[logCommit](c, "", "log.commit")
	var writes []typed[entry]
	for _, commit := range commits {
		for i := range commit.v.Count {
			writes = append(writes, typed[entry]{commit.op, entry{ID: commit.v.recordID(i)}})
		}
	}
	byID := checkWrites(c, writes, final.op, log)
	for i := 1; i < len(log); i++ {
		if log[i].Position <= log[i-1].Position {
			c.report("disorder", final.op, "position %d follows %d", log[i].Position, log[i-1].Position)
			return
		}
	}

	// Whatever a client has been told of is there for every operation that begins later.
	var told frontier
	pages := opsOf[logPage](c, ok, "log.read", "log.follow", "log.stream", "log.restore", "log.final")
	for _, page := range pages {
		told.add(page.Return, page.v.Next)
	}
	for _, commit := range commits {
		if commit.Outcome == ok {
			told.add(commit.Return, commit.v.First+api.Position(commit.v.Count-1))
		}
	}
	told.seal()

	for _, commit := range commits {
		first, there := byID[commit.v.recordID(0)]
		for i := 1; i < commit.v.Count; i++ {
			if e, also := byID[commit.v.recordID(i)]; also != there || there && e.Position != first.Position+api.Position(i) {
				c.report("torn-commit", commit.op, "%s begins at %d, and its record %d is at %d (0 is nowhere)", commit.v.ID, first.Position, i, e.Position)
			}
		}
		if there && commit.Outcome == ok && first.Position != commit.v.First {
			c.report("moved", commit.op, "%s was acknowledged at %d, and is at %d", commit.v.ID, commit.v.First, first.Position)
		}
		if before := told.at(commit.Call); there && first.Position <= before {
			c.report("real-time-order", commit.op, "%s is at %d, though %d had been seen before it began", commit.v.ID, first.Position, before)
		}
	}
	for _, page := range pages {
		checkPage(c, page, log)
		if before := told.at(page.Call); page.v.Fresh && page.v.Head < before {
			c.report("stale-read", page.op, "its head is %d, though %d had been seen before it began", page.v.Head, before)
		}
	}
	for _, refused := range opsOf[logPage](c, failed, "log.read") {
		if refused.v.Fresh && (refused.Code == api.ErrPositionAhead || refused.Code == api.ErrTopicNotFound) {
			c.report("stale-read", refused.op, "%s", refused.Error)
		}
	}
	for _, refused := range opsOf[logPage](c, failed, "log.restore") {
		c.report("bad-backup", refused.op, "%s", refused.Error)
	}
}

func checkPage(c *checker, page typed[logPage], log []entry) {
	v := page.v
	if v.Next < v.After {
		c.report("went-back", page.op, "a read after %d gave %d as its next", v.After, v.Next)
		return
	}
	want := slices.DeleteFunc(slices.Clone(entriesBetween(log, v.After, v.Next)), func(e entry) bool { return v.Key != "" && e.Key != v.Key })
	if !slices.Equal(v.Records, want) {
		same := 0
		for same < min(len(want), len(v.Records)) && want[same] == v.Records[same] {
			same++
		}
		c.report("wrong-page", page.op, "after %d through %d it gave %s where the log has %s", v.After, v.Next, brief(v.Records[same:]), brief(want[same:]))
	}
	if v.TimeFellAt != 0 {
		c.report("time-went-back", page.op, "at position %d", v.TimeFellAt)
	}
	if v.TimeAheadAt != 0 {
		c.report("time-ran-ahead", page.op, "at position %d", v.TimeAheadAt)
	}
}

// entriesBetween returns the entries after one position and through another.
func entriesBetween(log []entry, after, through api.Position) []entry {
	beyond := func(p api.Position) int {
		i, _ := slices.BinarySearchFunc(log, p+1, func(e entry, p api.Position) int { return cmp.Compare(e.Position, p) })
		return i
	}
	return log[beyond(after):beyond(max(after, through))]
}

// frontier tells the highest position that any operation had returned by some time.
type frontier []observation

type observation struct {
	time     time.Duration
	position api.Position
}

func (f *frontier) add(t time.Duration, p api.Position) { *f = append(*f, observation{t, p}) }

// seal is called between the last add and the first at.
func (f frontier) seal() {
	slices.SortFunc(f, func(a, b observation) int { return cmp.Compare(a.time, b.time) })
	for i := 1; i < len(f); i++ {
		f[i].position = max(f[i].position, f[i-1].position)
	}
}

func (f frontier) at(t time.Duration) api.Position {
	i, _ := slices.BinarySearchFunc(f, t, func(s observation, t time.Duration) int { return cmp.Compare(s.time, t) })
	if i == 0 {
		return 0
	}
	return f[i-1].position
}
