package main

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/logd/logd/api"
)

// In these workloads a call holds one record, so the peer's batches do not apply.

const (
	manyWriters        = 256
	conditionalWriters = 64
)

// sharedConnections are the peer's modes for many goroutines. Its client gathers
// what they publish into one write, so fewer connections may well be faster.
func sharedConnections(measure func(p *peer, connections int) (float64, error)) []peerMode {
	mode := func(name string, connections int) peerMode {
		return peerMode{name, func(h *harness, synced bool) (float64, error) {
			p, err := startStream(h, synced)
			if err != nil {
				return 0, err
			}
			return measure(p, connections)
		}}
	}
	return []peerMode{mode("1 connection", 1), mode("16 connections", 16)}
}

func (*peer) publishWriter(conn *nats.Conn) (writer, error) {
	js, err := jetstream.New(conn)
	return func(ctx context.Context, drafts []api.Draft) error {
		_, err := js.Publish(ctx, subjectPrefix+drafts[0].Key, drafts[0].Value)
		return err
	}, err
}

func appendMany(h *harness) (result, error) {
	return comparison{
		unit: "records/s", target: 3, logd: appends(startThree, manyWriters, 1),
		modes: sharedConnections(func(p *peer, connections int) (float64, error) {
			writers, err := p.writers(connections, connections, (*peer).publishWriter)
			if err != nil {
				return 0, err
			}
			return appendRate(p.h, &p.source, slices.Repeat(writers, manyWriters/connections), 1, p.verify)
		}),
	}.run(h)
}

func appendOne(h *harness) (result, error) {
	onLogd := func(serveArgs ...string) trial {
		return func(h *harness) (float64, error) {
			c, err := startCluster(h, 3, api.TopicSettings{}, serveArgs...)
			if err != nil {
				return 0, err
			}
			return medianLatency(h, &c.source, c.write, c.verify)
		}
	}
	onPeer := func(h *harness, synced bool) (float64, error) {
		p, err := startStream(h, synced)
		if err != nil {
			return 0, err
		}
		writers, err := p.writers(1, 1, (*peer).publishWriter)
		if err != nil {
			return 0, err
		}
		return medianLatency(h, &p.source, writers[0], p.verify)
	}
	return comparison{
		unit: "ms", latency: true, target: 1, logd: onLogd(),
		others: []contender{{name: "logd, --raft-log bolt", trial: onLogd("--raft-log", "bolt")}},
		modes:  []peerMode{{"publish", onPeer}},
	}.run(h)
}

func medianLatency(h *harness, s *source, write writer, verify func() error) (float64, error) {
	warmUp := scaled(h.options, 100, 5)
	var took []float64
	for began := time.Now(); len(took) <= warmUp || time.Since(began) < h.runLength(); {
		if len(took) == warmUp {
			began = time.Now()
		}
		drafts, start := s.next(1), time.Now()
		if err := write(h.ctx, drafts); err != nil {
			return 0, err
		}
		took = append(took, milliseconds(time.Since(start)))
	}
	return median(took[warmUp:]), verify()
}

// A putAfter appends a record if its key's latest is the one at after, which is 0
// for none, and returns the new one's place. Otherwise it returns errStale.
type putAfter func(ctx context.Context, d api.Draft, after uint64) (uint64, error)

var errStale = errors.New("the condition does not hold")

func appendConditional(h *harness) (result, error) {
	onLogd := func(h *harness) (float64, error) {
		c, err := startThree(h)
		if err != nil {
			return 0, err
		}
		return conditionalRate(h, &c.source, []putAfter{c.putAfter}, c.verify)
	}
	onPeer := func(p *peer, connections int) (float64, error) {
		var puts []putAfter
		for range connections {
			js, err := p.open(p.leader)
			if err != nil {
				return 0, err
			}
			puts = append(puts, publishAfter(js))
		}
		return conditionalRate(p.h, &p.source, puts, p.verify)
	}
	return comparison{unit: "records/s", target: 2.75, logd: onLogd, modes: sharedConnections(onPeer)}.run(h)
}

func (c *cluster) putAfter(ctx context.Context, d api.Draft, after uint64) (uint64, error) {
	d.Topic = topic
	done, err := c.client.Commit(ctx, api.Commit{
		Records: []api.Draft{d}, Conditions: []api.Condition{{Topic: topic, Key: d.Key, After: api.Position(after)}},
	})
	if errors.Is(err, api.ErrConflict) {
		return 0, errStale
	}
	return uint64(done.Last), err
}

func publishAfter(js jetstream.JetStream) putAfter {
	return func(ctx context.Context, d api.Draft, after uint64) (uint64, error) {
		ack, err := js.Publish(ctx, subjectPrefix+d.Key, d.Value, jetstream.WithExpectLastSequencePerSubject(after))
		if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence {
			return 0, errStale
		} else if err != nil {
			return 0, err
		}
		return ack.Sequence, nil
	}
}

// conditionalRate remembers each key's latest place, and lets one writer at a time
// have a key. So every condition holds, but for one at the end that must not.
func conditionalRate(h *harness, s *source, puts []putAfter, verify func() error) (float64, error) {
	type latest struct {
		sync.Mutex
		place uint64
	}
	byKey := map[string]*latest{}
	for _, key := range keys {
		byKey[key] = new(latest)
	}
	writers := make([]writer, conditionalWriters)
	for i := range writers {
		writers[i] = func(ctx context.Context, drafts []api.Draft) (err error) {
			key := byKey[drafts[0].Key]
			key.Lock()
			defer key.Unlock()
			key.place, err = puts[i%len(puts)](ctx, drafts[0], key.place)
			return err
		}
	}
	return appendRate(h, s, writers, 1, func() error {
		if _, err := puts[0](h.ctx, records(0, 1)[0], 0); !errors.Is(err, errStale) {
			return errors.Join(errors.New("a stale condition was not refused as one"), err)
		}
		return verify()
	})
}
