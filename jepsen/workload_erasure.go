package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/protocol/wire"
)

// The erasure workload erases keys while they are written and read. A record that a finished
// erasure reaches must never be read again, and any other must stay where it was put.
var erasureWorkload = workload{
	name: "erasure", start: startErasure, check: checkErasure,
	quota: map[string]int{"erasure.append": 20, "erasure.erase": 5, "erasure.read": 10},
}

const (
	erasedTopic = "people"
	// erasureID stands for the value of an erasure's tombstone.
	erasureID = "(erased)"
	// bulkRecords is enough for an erasure to take several steps.
	bulkRecords = 2500
)

var erasedKeys = []string{"ada", "bob", "cy", "di"}

// keyErasure is a request to erase a key. Tombstone is 0 unless it succeeded.
type keyErasure struct {
	Key       string       `json:"key"`
	Tombstone api.Position `json:"tombstone"`
}

// keyRead is the oldest records of a key.
type keyRead struct {
	Key     string  `json:"key"`
	Records []entry `json:"records"`
}

// erasureEntries leaves out the records that only add bulk, except a key's oldest.
func erasureEntries(records []api.Record) (list []entry) {
	hasBulk := map[string]bool{}
	for _, rec := range records {
		e := entryOf(rec)
		switch {
		case rec.IsErasure():
			e.ID = erasureID
		case len(rec.Value) == 0 && hasBulk[rec.Key]:
			continue
		case len(rec.Value) == 0:
			e.ID, hasBulk[rec.Key] = "", true
		}
		list = append(list, e)
	}
	return list
}

func startErasure(ctx context.Context, r *run) (func(context.Context) error, error) {
	if err := r.declare(ctx, api.TopicSettings{Partitions: 2}, erasedTopic); err != nil {
		return nil, err
	}
	r.each("people-writer", 1, 100*time.Millisecond, func(ctx context.Context, p *process) {
		_ = p.appendID(ctx, "erasure.append", erasedTopic, pick(p, erasedKeys), 40)
	})
	r.each("eraser", 1, 500*time.Millisecond, func(ctx context.Context, p *process) {
		v := &keyErasure{Key: pick(p, erasedKeys[1:])} // The first key is never erased.
		if p.oneIn(3) {
			bulk := api.Commit{Records: slices.Repeat([]api.Draft{{Topic: erasedTopic, Key: v.Key}}, bulkRecords)}
			_, _ = pick(p, p.gateways).binary.commit(ctx, newRequestID(), bulk) // No promise depends on it.
		}
		_ = p.recordAtAnyNode("erasure.erase", v, func(node nodeClient) error {
			out, err := node.Call(ctx, wire.Request{Op: wire.Erase.Op, In: &wire.EraseRequest{Topic: erasedTopic, Key: v.Key}, ID: newRequestID()})
			if err == nil {
				v.Tombstone = out.(*api.Erasure).Tombstone
			}
			return err
		})
		p.readOldest(ctx, v.Key)
	})
	r.each("people-reader", 1, 150*time.Millisecond, func(ctx context.Context, p *process) { p.readOldest(ctx, pick(p, erasedKeys)) })
	return func(ctx context.Context) error {
		return r.readStable(ctx, erasedTopic, func([]entry) error { return r.readErased(ctx) })
	}, nil
}

func (p *process) readOldest(ctx context.Context, key string) {
	v := &keyRead{Key: key}
	_ = p.recordAtAnyNode("erasure.read", v, func(node nodeClient) error {
		page, err := node.read(ctx, []string{erasedTopic}, wire.Selection{Key: key, After: new(api.Position(0)), Limit: 10})
		v.Records = erasureEntries(page.Records)
		return err
	})
}

// readErased records all that the topic holds. It fails while an erasure is unfinished.
func (r *run) readErased(ctx context.Context) error {
	var list []entry
	return r.process("final").record("erasure.final", "", &list, func() error {
		records, err := collect(r.direct.Read(ctx, client.Query{Topic: erasedTopic}))
		list = erasureEntries(records)
		if e, found := beforeATombstone(list); found {
			return fmt.Errorf("the erasure of %q has yet to remove %d", e.Key, e.Position)
		}
		return err
	})
}

// beforeATombstone returns a record that is followed by an erasure of its key.
func beforeATombstone(list []entry) (entry, bool) {
	first := map[string]entry{}
	for _, e := range list {
		if earlier, found := first[e.Key]; !found {
			first[e.Key] = e
		} else if e.ID == erasureID {
			return earlier, true
		}
	}
	return entry{}, false
}

func checkErasure(c *checker) {
	erasures := opsOf[keyErasure](c, "", "erasure.erase")
	// checkGone reports the records that were erased before a read began.
	checkGone := func(read op, records []entry) {
		for _, e := range records {
			if i := slices.IndexFunc(erasures, func(x typed[keyErasure]) bool {
				return x.Outcome == ok && x.Return < read.Call && x.v.Key == e.Key && e.Position < x.v.Tombstone
			}); i >= 0 {
				c.report("not-erased", read, "%q has a record at %d, though it was erased at %d", e.Key, e.Position, erasures[i].v.Tombstone)
				return
			}
		}
	}
	for _, read := range opsOf[keyRead](c, "", "erasure.read") {
		if checkGone(read.op, read.v.Records); read.Code == api.ErrHistoryMissing {
			c.report("false-gap", read.op, "a read of %q was told: %s", read.v.Key, read.Error)
		}
	}

	final, found := finalOf[[]entry](c, "erasure.final")
	if !found {
		return
	}
	checkGone(final.op, final.v)
	tombstones := map[string]api.Position{}
	var records []entry
	for _, e := range final.v {
		if e.ID == erasureID {
			tombstones[e.Key] = e.Position
		} else if e.ID != "" {
			records = append(records, e)
		}
	}
	for _, x := range erasures {
		if x.Outcome == ok && tombstones[x.v.Key] < x.v.Tombstone {
			c.report("no-tombstone", x.op, "%q was erased at %d, and has no tombstone from there on", x.v.Key, x.v.Tombstone)
		}
	}
	for key, at := range tombstones {
		if !slices.ContainsFunc(erasures, func(x typed[keyErasure]) bool {
			return x.v.Key == key && (x.Outcome == unknown || x.Outcome == ok && x.v.Tombstone == at)
		}) {
			c.report("never-written", final.op, "nobody erased %q at %d", key, at)
		}
	}
	writes := slices.DeleteFunc(opsOf[entry](c, "", "erasure.append"), func(w typed[entry]) bool {
		return w.Outcome == ok && w.v.Position < tombstones[w.v.Key] && !slices.Contains(records, w.v)
	})
	byID := checkWrites(c, writes, final.op, records)
	for _, w := range writes {
		if e, there := byID[w.v.ID]; there && w.Outcome == ok && e != w.v {
			c.report("moved", w.op, "%s was put at %d, and is at %d", e.ID, w.v.Position, e.Position)
		}
	}
}
