package main

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/logd/logd/client"
)

// pullMessages is how far the peer's ordered consumer reads ahead.
const pullMessages = 10_000

// digest sums records in any order. A verifier would cost as much as reading them.
type digest struct {
	count int64
	sum   uint64
}

var digestSeed = maphash.MakeSeed()

func (d *digest) add(key string, value []byte) {
	d.count++
	d.sum += maphash.Bytes(digestSeed, value) * (maphash.String(digestSeed, key) | 1)
}

// A replayer reads count records from the start. It returns when it began.
type replayer func(h *harness, count int64, into *digest) (time.Time, error)

// replay loads each side once, since reading changes nothing. For the same reason
// the peer runs only with its default: it has nothing to sync.
func replay(h *harness) (result, error) {
	count := scaled[int64](h.options, 1_000_000, 10_000)
	c, err := startThree(h)
	if err != nil {
		return result{}, err
	}
	if err := c.fill(h.ctx, c.write, count); err != nil {
		return result{}, err
	}
	p, err := startStream(h, false)
	if err != nil {
		return result{}, err
	}
	if err := p.load(count); err != nil {
		return result{}, err
	}
	var want digest
	for n := range count {
		want.add(generate(nil, n))
	}
	timed := func(read replayer) trial {
		return func(h *harness) (float64, error) {
			var got digest
			start, err := read(h, count, &got)
			if err == nil && got != want {
				err = fmt.Errorf("the %d records that were read are not the %d that were written", got.count, count)
			}
			return float64(count) / time.Since(start).Seconds(), err
		}
	}
	rates, err := alternate(h, "records/s", []contender{
		{name: "logd", trial: timed(c.replay)},
		{name: "JetStream, ordered pull consumer", trial: timed(p.replayByPull)},
		{name: "JetStream, ordered push consumer", trial: timed(p.replayByPush)},
	})
	if err != nil {
		return result{}, err
	}
	best := slices.MaxFunc(rates[1:], byValue)
	ratio := ratioOf("logd over the best mode", rates[0], best).atLeast(4)
	return report(append(rates, ratio)...).withPeer(best, ratio), nil
}

func (c *cluster) replay(h *harness, _ int64, into *digest) (time.Time, error) {
	start := time.Now()
	for record, err := range c.client.Read(h.ctx, client.Query{Topic: topic}) {
		if err != nil {
			return start, err
		}
		into.add(record.Key, record.Value)
	}
	return start, nil
}

// An ordered consumer lands on any replica, and elsewhere than on the server that
// the reader is connected to it costs a hop. So it is made until it lands there.
var errElsewhere = errors.New("it is on another server")

func (p *peer) replayByPull(h *harness, count int64, into *digest) (start time.Time, _ error) {
	var consumer jetstream.Consumer
	err := h.await("a consumer on the leader", func(ctx context.Context) (err error) {
		if consumer, err = p.stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{}); err != nil {
			return err
		}
		info, err := consumer.Info(ctx)
		if err == nil && info.Cluster.Leader != p.leader {
			return errElsewhere
		}
		return err
	})
	if err != nil {
		return start, err
	}
	r := newReading(count)
	consuming, err := consumer.Consume(func(m jetstream.Msg) { r.add(m.Subject(), m.Data()) }, jetstream.PullMaxMessages(pullMessages))
	if err != nil {
		return start, err
	}
	h.cleanup(consuming.Stop)
	return r.wait(h.ctx, into)
}

// reading collects what one consumer hands to its callback.
type reading struct {
	digest
	want  int64
	start time.Time
	done  chan digest
}

func newReading(count int64) *reading {
	return &reading{want: count, start: time.Now(), done: make(chan digest, 1)}
}

func (r *reading) add(subject string, value []byte) {
	if r.digest.add(keyOf(subject), value); r.count == r.want {
		r.done <- r.digest
	}
}

func (r *reading) wait(ctx context.Context, into *digest) (time.Time, error) {
	select {
	case *into = <-r.done:
	case <-ctx.Done():
	}
	return r.start, ctx.Err()
}

func (p *peer) replayByPush(h *harness, count int64, into *digest) (start time.Time, _ error) {
	conn, err := p.connect(p.leader)
	if err != nil {
		return start, err
	}
	h.cleanup(conn.Close)
	js, err := conn.JetStream()
	if err != nil {
		return start, err
	}
	var placed *reading
	err = h.await("a consumer on the leader", func(context.Context) error {
		r := newReading(count)
		messages, err := js.Subscribe("", func(m *nats.Msg) { r.add(m.Subject, m.Data) }, nats.BindStream(topic), nats.OrderedConsumer())
		if err != nil {
			return err
		}
		info, err := messages.ConsumerInfo()
		if err != nil || info.Cluster.Leader != p.leader {
			return errors.Join(errElsewhere, err, messages.Unsubscribe())
		}
		placed = r
		return nil
	})
	if err != nil {
		return start, err
	}
	return placed.wait(h.ctx, into)
}
