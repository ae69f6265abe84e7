package main

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
)

// otherTopic takes the records of a measurement that are no part of its load.
const otherTopic = "aside"

// The first record has rareType, and all others commonType.
const rareType, commonType = "opened", "placed"

// shape is what a growing log is made of.
type shape struct {
	topics int
	// distinct gives every record a key of its own, in no order, like a UUID.
	distinct bool
}

// growingLog is a cluster, and where each record that it was given must be. Requests
// take turns over the topics.
type growingLog struct {
	*cluster
	shape
	names []string

	mu sync.Mutex
	// firsts holds the position of each request's first record.
	firsts []api.Position
	// latest holds the last position of each key in each topic, unless keys are distinct.
	latest [][keyCount]api.Position
	// raw counts the bytes of keys, types and values.
	raw int64
}

func (s shape) start(h *harness) (*growingLog, error) {
	c, err := startThree(h)
	if err != nil {
		return nil, err
	}
	g := &growingLog{cluster: c, shape: s, names: []string{topic}, latest: make([][keyCount]api.Position, s.topics)}
	for i := 1; i < s.topics; i++ {
		g.names = append(g.names, fmt.Sprint(topic, "-", i))
	}
	for _, name := range append([]string{otherTopic}, g.names[1:]...) {
		if _, err := c.client.DeclareTopic(h.ctx, name, api.TopicSettings{}); err != nil {
			return nil, err
		}
	}
	return g, nil
}

func keyNumber(key string) int {
	n, _ := strconv.Atoi(key[len(key)-4:])
	return n
}

// distinctKey scatters the numbers. Both of its steps can be undone, so no two collide.
func distinctKey(n int64) string {
	mixed := uint64(n+1) * 0x9e3779b97f4a7c15
	return strconv.FormatUint(mixed^mixed>>29, 16)
}

func (g *growingLog) topicOf(n int64) int { return int(n / batchRecords % int64(g.topics)) }

// write appends one request of batchRecords.
func (g *growingLog) write(ctx context.Context, drafts []api.Draft) error {
	first, raw := numberOf(drafts[0].Value), 0
	for i := range drafts {
		if g.distinct {
			drafts[i].Key = distinctKey(first + int64(i))
		}
		if drafts[i].Type = commonType; first == 0 && i == 0 {
			drafts[i].Type = rareType
		}
		raw += len(drafts[i].Key) + len(drafts[i].Type) + len(drafts[i].Value)
	}
	last, err := g.client.Append(ctx, g.names[g.topicOf(first)], drafts...)
	if err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for int64(len(g.firsts)) <= first/batchRecords {
		g.firsts = append(g.firsts, 0)
	}
	position := last - api.Position(len(drafts)) + 1
	g.firsts[first/batchRecords], g.raw = position, g.raw+int64(raw)
	for i := 0; i < len(drafts) && !g.distinct; i++ {
		latest := &g.latest[g.topicOf(first)][keyNumber(drafts[i].Key)]
		*latest = max(*latest, position+api.Position(i))
	}
	return nil
}

// expected returns record n, with its value in buffer. Nothing may be writing.
func (g *growingLog) expected(n int64, buffer []byte) api.Record {
	r := api.Record{Topic: g.names[g.topicOf(n)], Position: g.firsts[n/batchRecords] + api.Position(n%batchRecords)}
	if r.Key, r.Value = generate(buffer[:0], n); g.distinct {
		r.Key = distinctKey(n)
	}
	return r
}

// sample returns any record, and the last position of its key.
func (g *growingLog) sample() (r api.Record, latest api.Position) {
	n := rand.Int64N(g.taken.Load())
	if r = g.expected(n, nil); g.distinct {
		return r, r.Position
	}
	return r, g.latest[g.topicOf(n)][keyNumber(r.Key)]
}

// check fails unless a record is as it was written, and where it was acknowledged.
func (g *growingLog) check(r api.Record, buffer []byte) error {
	n := numberOf(r.Value)
	if n < 0 || n >= g.taken.Load() {
		return fmt.Errorf("read back a record that was never written: %q", r.Value)
	}
	if want := g.expected(n, buffer); r.Topic != want.Topic || r.Position != want.Position || r.Key != want.Key || !bytes.Equal(r.Value, want.Value) {
		return fmt.Errorf("record %d was written to %s at %d as %s %s, and read back from %s at %d as %q %q",
			n, want.Topic, want.Position, want.Key, want.Value, r.Topic, r.Position, r.Key, r.Value)
	}
	return nil
}

// verify fails unless the topics hold exactly what was written.
func (g *growingLog) verify() error {
	var count int64
	var previous api.Position
	buffer := make([]byte, 0, valueBytes)
	for r, err := range g.client.Read(g.h.ctx, client.Query{Topics: g.names}) {
		if err == nil {
			err = g.check(r, buffer)
		}
		if err != nil {
			return err
		}
		if r.Position <= previous {
			return fmt.Errorf("position %d was read back after %d", r.Position, previous)
		}
		count, previous = count+1, r.Position
	}
	if count != g.taken.Load() {
		return fmt.Errorf("read back %d records, and expected %d", count, g.taken.Load())
	}
	return nil
}
