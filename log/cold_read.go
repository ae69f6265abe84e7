package log

import (
	"errors"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
)

// A reader must not wait for the archive while it holds a view. So an attempt that meets cold records
// takes their bodies from the cache, and notes those that are not there. It then fails with
// [ErrNotFetched], and its caller fetches them and tries again, on a new view.

// ErrNotFetched ends an attempt that lacked the body of a cold record.
var ErrNotFetched = errors.New("cold records must be fetched first")

const (
	// maxPageSegments ends a page of sparse cold records, which would take long to fetch.
	maxPageSegments = 64
	// A page of at least replayBytes is taken for part of a replay, which is read ahead by
	// replaySegments more than the page needed, and by maxAheadSegments at most.
	replayBytes      = 32 << 10
	replaySegments   = 12
	maxAheadSegments = 24
)

// ColdRead is what one request knows of cold records, across its attempts.
type ColdRead struct {
	// Cached returns a segment if it is in memory, and otherwise nil. It may be nil.
	Cached func(Segment) *SegmentData

	// Needs lists the segments that the last attempt used, and Ahead those that the next request is
	// likely to.
	Needs []*ColdNeed
	Ahead []Segment

	missed bool
	topic  *Topic // of the last stub
	// fetched holds what earlier attempts needed, so that the cache cannot lose it meanwhile.
	fetched map[api.Position]encoded.Body
}

// ColdNeed is the records that an attempt needed of one segment.
type ColdNeed struct {
	Segment
	Topic TopicID
	// Data is nil if the segment was not in memory.
	Data *SegmentData

	positions []api.Position
	bodies    []encoded.Body
}

// Archive returns the URL to which the topic of the last cold record has moved records. An attempt
// must have met one.
func (c *ColdRead) Archive() string { return c.topic.Cold.Archive }

// IsEmpty reports whether earlier attempts have fetched all of the records.
func (n *ColdNeed) IsEmpty() bool { return len(n.positions) == 0 }

// Keep copies the needed bodies out of the segment, for the next attempt. Needs may do so concurrently.
func (n *ColdNeed) Keep(data *SegmentData) error {
	for _, p := range n.positions {
		body := data.body(p)
		if body == nil {
			return n.lacks(p)
		}
		n.bodies = append(n.bodies, slices.Clone(body))
	}
	return nil
}

// UseCold begins an attempt, in which r takes the bodies of cold records through c.
func (r *Reader) UseCold(c *ColdRead) {
	for _, n := range c.Needs {
		for i, body := range n.bodies {
			if c.fetched == nil {
				c.fetched = map[api.Position]encoded.Body{}
			}
			c.fetched[n.positions[i]] = body
		}
	}
	c.Needs, c.Ahead, c.missed, c.topic, r.cold = nil, nil, false, nil, c
}

// Whole returns a record that its topic holds with its whole body, which must not be changed. If the
// body is not at hand, the result keeps the stub's, and the attempt is bound to fail: see
// [Reader.CheckFetched]. A command always gets the stub's.
func (r *Reader) Whole(rec *encoded.Record) encoded.Record {
	whole := *rec
	if whole.WholeBytes = 0; !rec.IsStub() || r.open != nil {
		return whole
	}
	if r.cold == nil {
		r.cold = new(ColdRead)
	}
	need, body := r.need(rec), r.cold.fetched[rec.Position]
	if body == nil {
		body, need.positions = need.Data.body(rec.Position), append(need.positions, rec.Position)
	}
	if body == nil {
		r.cold.missed = true
	} else {
		whole.Body = body
	}
	return whole
}

// need returns the attempt's entry for a stub's segment.
func (r *Reader) need(rec *encoded.Record) *ColdNeed {
	c := r.cold
	if c.topic == nil || c.topic.Name != rec.Topic {
		c.topic = r.Named(rec.Topic)
	}
	for _, n := range slices.Backward(c.Needs[max(len(c.Needs)-maxPageSegments, 0):]) {
		if n.Topic == c.topic.ID && n.After < rec.Position && rec.Position <= n.Through {
			return n
		}
	}
	s, ok := r.SegmentAt(c.topic, rec.Position)
	if !ok {
		store.Corrupt("cold record %d of topic %q is in no segment", rec.Position, rec.Topic)
	}
	n := &ColdNeed{Segment: s, Topic: c.topic.ID}
	if c.Cached != nil {
		n.Data = c.Cached(s)
	}
	c.Needs = append(c.Needs, n)
	return n
}

// WholeCopy is [Reader.Whole] for a queue's copy of a record. It returns false for the stub of a
// record that has been erased, or deleted with its topic.
func (r *Reader) WholeCopy(rec *encoded.Record) (encoded.Record, bool) {
	if rec.IsStub() {
		t := r.Named(rec.Topic)
		if t == nil {
			return encoded.Record{}, false
		}
		if _, held := r.Get(t, rec.Position); !held {
			return encoded.Record{}, false
		}
	}
	return r.Whole(rec), true
}

// CheckFetched ends the attempt with a store.Failure of [ErrNotFetched], if [Reader.Whole] has lacked
// a body.
func (r *Reader) CheckFetched() {
	if r.cold != nil && r.cold.missed {
		store.Must(ErrNotFetched)
	}
}

// needsManySegments reports whether a page should end, for all the segments that it needs.
func (r *Reader) needsManySegments() bool {
	return r.cold != nil && len(r.cold.Needs) >= maxPageSegments
}

// planAhead names the segments that follow those of an incomplete page, which went forwards.
func (r *Reader) planAhead(p *Page, ranges []Range) {
	c := r.cold
	if c == nil || len(c.Needs) == 0 || p.Bytes < replayBytes {
		return
	}
	ranges = slices.DeleteFunc(slices.Clone(ranges), func(in Range) bool {
		return in.Key != "" || len(in.Tags) > 0 || in.Topic.Cold.Through <= p.Last
	})
	total := min(len(c.Needs)+replaySegments, maxAheadSegments)
	for _, in := range ranges[:min(len(ranges), total)] {
		left := max(total/len(ranges), 1)
		for s := range r.Segments(in.Topic, p.Last) {
			if left--; left < 0 || s.After >= in.Through {
				break
			}
			c.Ahead = append(c.Ahead, s)
		}
	}
}
