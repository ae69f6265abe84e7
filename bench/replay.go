package main

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"sync/atomic"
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

// digestOf sums the first count records.
func digestOf(count int64) (d digest) {
	for n := range count {
		d.add(generate(nil, n))
	}
	return d
}

// replayRate times read, which must give the records that d sums.
func (d digest) replayRate(read replayer) trial {
	return func(h *harness) (float64, error) {
		var total time.Duration
		var passes int64
		for ; total < h.runLength(); passes++ {
			var got digest
			start, err := read(h, d.count, &got)
			if total += time.Since(start); err == nil && got != d {
				err = fmt.Errorf("the %d records that were read are not the %d that were written", got.count, d.count)
			}
			if err != nil {
				return 0, err
			}
		}
		return float64(passes*d.count) / total.Seconds(), nil
	}
}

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
	timed := digestOf(count).replayRate
	rates, err := alternate(h, "records/s", []contender{
		{name: "logd", trial: timed(c.replay)},
		{name: "JetStream, ordered pull consumer", trial: timed(p.replayByPull)},
		{name: "JetStream, ordered push consumer", trial: timed(p.replayByPush)},
		{name: "JetStream, batched Direct Get", trial: timed(p.replayByDirectGet)},
	})
	if err != nil {
		return result{}, err
	}
	best := slices.MaxFunc(rates[1:], byValue)
	ratio := ratioOf("logd over the best mode", rates[0], best).atLeast(5)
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

// replayByDirectGet asks for ranges of the stream, with the next range always requested
// already. It needs the headers, which alone hold a message's subject.
func (p *peer) replayByDirectGet(h *harness, count int64, into *digest) (start time.Time, _ error) {
	conn, err := p.connect(p.leader)
	if err != nil {
		return start, err
	}
	defer conn.Close()
	r, inbox := newReading(count), conn.NewInbox()
	var requested atomic.Int64
	request := func() {
		if first := requested.Add(pullMessages) - pullMessages + 1; first <= count {
			body := fmt.Appendf(nil, `{"seq":%d,"batch":%d}`, first, pullMessages)
			if err := conn.PublishRequest("$JS.API.DIRECT.GET."+topic, inbox, body); err != nil {
				h.abort(err)
			}
		}
	}
	_, err = conn.Subscribe(inbox, func(m *nats.Msg) {
		switch status := m.Header.Get("Status"); status {
		case "":
			r.add(m.Header.Get(jetstream.SubjectHeader), m.Data)
		case "204": // The end of a batch.
			request()
		default:
			h.abort(fmt.Errorf("a Direct Get was answered with %s %s", status, m.Header.Get("Description")))
		}
	})
	if err != nil {
		return start, err
	}
	request()
	request()
	return r.wait(h.ctx, into)
}
