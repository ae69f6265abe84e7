package inmemory

import (
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
)

// threshold leaves out each partition's records until one has reached a start by time.
// The zero threshold leaves out none.
type threshold struct {
	start api.Start
	// first has each partition's first record that has reached it.
	first map[partition]api.Position
}

type partition struct {
	topic  string
	number int
}

// placeAt returns the place of a projection whose start was resolved to a position.
func placeAt(start api.Start, after api.Position) place {
	return place{applied: after, scanned: after, threshold: threshold{start, map[partition]api.Position{}}}
}

// admits must see the records in position order, and gives the same answers on a replay.
func (t threshold) admits(r *encoded.Record) bool {
	if t.start.Kind != api.StartSince {
		return true
	}
	in := partition{r.Topic, r.Partition}
	if first, ok := t.first[in]; ok {
		return r.Position >= first
	}
	at := time.UnixMilli(r.Time)
	if f := new(encoded.Fields); t.start.By == api.ByEventTime && r.Body.Parse(f) && !f.EventTime.IsZero() {
		at = f.EventTime
	}
	if at.Before(t.start.Time) {
		return false
	}
	t.first[in] = r.Position
	return true
}
