package main

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// foldRecords is the peer's page. logd's is 5,000 records in each of 8 partitions,
// so both write a key about once for every four of its records.
const foldRecords = 40_000

func project(h *harness) (result, error) {
	onLogd := func(h *harness, count int64) (time.Duration, error) {
		c, err := startThree(h)
		if err != nil {
			return 0, err
		}
		if err := c.fill(h.ctx, c.write, count); err != nil {
			return 0, err
		}
		p, err := c.count()
		if err != nil {
			return 0, err
		}
		start := time.Now()
		if err := p.catchUp(); err != nil {
			return 0, err
		}
		return time.Since(start), p.verify()
	}
	onPeer := func(h *harness, synced bool, count int64) (time.Duration, error) {
		p, err := startStream(h, synced)
		if err != nil {
			return 0, err
		}
		if err := p.load(count); err != nil {
			return 0, err
		}
		c, err := newPeerCounter(p)
		if err != nil {
			return 0, err
		}
		start := time.Now()
		if err := c.run(h.ctx, count, scaled[int64](h.options, foldRecords, count/2)); err != nil {
			return 0, err
		}
		return time.Since(start), c.verify(h, &p.source)
	}
	return comparison{unit: "records/s", target: 4.5, logd: drainRate(onLogd), modes: []peerMode{drainMode("a page at a time", onPeer)}}.run(h)
}

// peerCounter counts by key into a key-value bucket. It is the bucket's only
// writer, so it keeps the rows in memory and never reads one.
type peerCounter struct {
	consumer jetstream.Consumer
	bucket   jetstream.KeyValue
	// js is connected to the bucket's leader.
	js   jetstream.JetStream
	rows map[string]*countRow
}

// countRow makes the count exact: the bucket and the acknowledgement cannot be
// written together, so a row names the last message that it includes.
type countRow struct {
	Count    int64  `json:"n"`
	Through  uint64 `json:"seq"`
	revision uint64
}

func newPeerCounter(p *peer) (*peerCounter, error) {
	c := &peerCounter{rows: map[string]*countRow{}}
	js, err := p.open(p.leader)
	if err != nil {
		return nil, err
	}
	leader, err := p.awaitGroup("the bucket's replicas", func(ctx context.Context) (_ *jetstream.ClusterInfo, err error) {
		if c.bucket, err = js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: countsTable, Replicas: 3}); err != nil {
			return nil, err
		}
		stream, err := js.Stream(ctx, "KV_"+countsTable)
		if err != nil {
			return nil, err
		}
		return groupOf(ctx, stream)
	})
	if err != nil {
		return nil, err
	}
	if c.js, err = p.open(leader, jetstream.WithPublishAsyncMaxPending(2*keyCount)); err != nil {
		return nil, err
	}
	if leader, err = p.createDurable(jetstream.AckAllPolicy); err != nil {
		return nil, err
	}
	_, c.consumer, err = p.openDurable(leader)
	return c, err
}

// run reads the next page while it stores one, and acknowledges each page at once.
// It waits only for the last acknowledgement.
func (c *peerCounter) run(ctx context.Context, count, page int64) error {
	messages, err := c.consumer.Messages(jetstream.PullMaxMessages(2 * page))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()
	changed := map[string]*countRow{}
	for n := int64(1); ; n++ {
		m, err := messages.Next()
		if err != nil {
			return err
		}
		meta, err := m.Metadata()
		if err != nil {
			return err
		}
		key := keyOf(m.Subject())
		if c.rows[key] == nil {
			c.rows[key] = new(countRow)
		}
		if row := c.rows[key]; meta.Sequence.Stream > row.Through {
			row.Count, row.Through, changed[key] = row.Count+1, meta.Sequence.Stream, row
		}
		if n%page != 0 && n < count {
			continue
		}
		if err := c.store(ctx, changed); err != nil {
			return err
		}
		if n == count {
			return m.DoubleAck(ctx)
		}
		if err := m.Ack(); err != nil {
			return err
		}
		clear(changed)
	}
}

// store does what KeyValue.Update does, for all the rows before it waits for any.
// The expected revision shuts out a former owner.
func (c *peerCounter) store(ctx context.Context, rows map[string]*countRow) error {
	futures := make(map[*countRow]jetstream.PubAckFuture, len(rows))
	for key, row := range rows {
		value, err := json.Marshal(row)
		if err != nil {
			return err
		}
		futures[row], err = c.js.PublishAsync("$KV."+countsTable+"."+key, value, jetstream.WithExpectLastSequencePerSubject(row.revision))
		if err != nil {
			return err
		}
	}
	for row, future := range futures {
		select {
		case ack := <-future.Ok():
			row.revision = ack.Sequence
		case err := <-future.Err():
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// verify reads until the counts are right, since a watcher may land on a replica that is behind.
func (c *peerCounter) verify(h *harness, written *source) error {
	err := h.await("the bucket's counts", func(ctx context.Context) error { return c.expectCounts(ctx, written) })
	return errors.Join(err, expectAcknowledged(h.ctx, c.consumer))
}

func (c *peerCounter) expectCounts(ctx context.Context, written *source) error {
	watcher, err := c.bucket.WatchAll(ctx)
	if err != nil {
		return err
	}
	got := map[string]int64{}
	for entry := range watcher.Updates() {
		if entry == nil { // It marks the end of what was there.
			break
		}
		var row countRow
		err = errors.Join(err, json.Unmarshal(entry.Value(), &row))
		got[entry.Key()] = row.Count
	}
	return errors.Join(err, watcher.Stop(), written.expectCounts(got))
}
