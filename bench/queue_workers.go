package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
)

const (
	queueWorkers = 16
	// queueHeld is how many jobs the workers hold together, if each takes a batch at a time.
	queueHeld = queueWorkers * batchRecords
	// queueWindow is logd's default max_in_flight.
	queueWindow = 10_000
)

// jobs is a verifier that workers share.
type jobs struct {
	mu sync.Mutex
	*verifier
}

func (j *jobs) do(key string, value []byte) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.add(key, value)
}

// queue lets the peer work either as logd's Work does, which prefetches and acknowledges
// in the background, or a batch at a time.
func queue(h *harness) (result, error) {
	return comparison{
		unit: "jobs/s", target: 2.5, name: "logd, Work", logd: drainRate(drainQueue),
		others: []contender{{name: "logd, receive, acknowledge and wait", trial: drainRate(drainInBatches)}},
		modes: []peerMode{
			drainMode("pipelined, 10,000", drainPeer(window(queueWindow).pipeline)),
			drainMode("pipelined, 1,600", drainPeer(window(queueHeld).pipeline)),
			drainMode("fetch, acknowledge and wait", drainPeer(fetchAndWait)),
		},
	}.run(h)
}

func drainQueue(h *harness, count int64) (time.Duration, error) {
	c, err := startThree(h)
	if err != nil {
		return 0, err
	}
	done := &jobs{verifier: newVerifier(count)}
	cfg := client.ConsumerConfig{Topics: []string{topic}, Start: api.Earliest(), Concurrency: queueWorkers}
	workers := client.Work(c.client, jobQueue.Name, cfg,
		client.OnRecord(func(_ context.Context, _ *client.Tx, m client.Message) error {
			if err := done.do(m.Key, m.Value); err != nil {
				h.abort(err)
			}
			return nil
		}))
	if err := errors.Join(c.fill(h.ctx, c.write, count), workers.Declare(h.ctx)); err != nil {
		return 0, err
	}
	t, err := c.client.Topic(h.ctx, topic)
	if err != nil {
		return 0, err
	}
	start := time.Now()
	stop := h.background(func(ctx context.Context) error { return client.Run(ctx, workers) })
	if err := workers.Wait(h.ctx, t.HighWaterMark); err != nil { // Until every acknowledgement is committed.
		return 0, err
	}
	took := time.Since(start)
	stop()
	return took, done.expect(count)
}

// drainInBatches works as [fetchAndWait] does.
func drainInBatches(h *harness, count int64) (time.Duration, error) {
	c, err := startThree(h)
	if err != nil {
		return 0, err
	}
	settings := api.ConsumerSettings{Start: api.Earliest(), MaxInFlight: queueHeld}
	if err := errors.Join(c.fill(h.ctx, c.write, count), c.declareQueue(settings)); err != nil {
		return 0, err
	}
	return drain(h, count, func(ctx context.Context, _ int, done *jobs) error {
		_, err := c.workBatch(ctx, done)
		return err
	})
}

// drain has the workers do batches until count jobs are done, each once, and
// returns how long that took.
func drain(h *harness, count int64, batch func(ctx context.Context, worker int, done *jobs) error) (time.Duration, error) {
	done := &jobs{verifier: newVerifier(count)}
	var claimed atomic.Int64
	start := time.Now()
	group, ctx := errgroup.WithContext(h.ctx)
	for worker := range queueWorkers {
		group.Go(func() (err error) {
			for err == nil && claimed.Add(batchRecords) <= count {
				err = batch(ctx, worker, done)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return 0, err
	}
	return time.Since(start), done.expect(count)
}

// drainPeer times work on a backlog in a work queue, whose consumer has that leader.
func drainPeer(work func(p *peer, leader string, count int64) (time.Duration, error)) func(*harness, bool, int64) (time.Duration, error) {
	return func(h *harness, synced bool, count int64) (time.Duration, error) {
		p, err := startPeer(h, synced, jetstream.WorkQueuePolicy)
		if err != nil {
			return 0, err
		}
		if err := p.load(count); err != nil {
			return 0, err
		}
		leader, err := p.createDurable(jetstream.AckExplicitPolicy)
		if err != nil {
			return 0, err
		}
		return work(p, leader, count)
	}
}

// window is a number of jobs.
type window int64

// pipeline keeps w jobs prefetched, and sends acknowledgements without waiting, as long
// as no more than w are unconfirmed.
func (w window) pipeline(p *peer, leader string, count int64) (time.Duration, error) {
	conn, consumer, err := p.openDurable(leader)
	if err != nil {
		return 0, err
	}
	unconfirmed := semaphore.NewWeighted(int64(w))
	confirmations, err := conn.Subscribe(conn.NewInbox(), func(*nats.Msg) { unconfirmed.Release(1) })
	if err != nil {
		return 0, err
	}
	ctx, start, done := p.h.ctx, time.Now(), newVerifier(count)
	messages, err := consumer.Messages(jetstream.PullMaxMessages(w))
	if err != nil {
		return 0, err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()
	for range count {
		m, err := messages.Next()
		if err == nil {
			err = errors.Join(done.add(keyOf(m.Subject()), m.Data()), unconfirmed.Acquire(ctx, 1))
		}
		if err == nil {
			err = conn.PublishRequest(m.Reply(), confirmations.Subject, nil)
		}
		if err != nil {
			return 0, err
		}
	}
	err = unconfirmed.Acquire(ctx, int64(w))
	return time.Since(start), errors.Join(err, done.expect(count), expectAcknowledged(ctx, consumer))
}

func fetchAndWait(p *peer, leader string, count int64) (_ time.Duration, err error) {
	var workers [queueWorkers]peerWorker
	for i := range workers {
		w := &workers[i]
		if w.conn, w.consumer, err = p.openDurable(leader); err != nil {
			return 0, err
		}
		if w.confirmations, err = w.conn.SubscribeSync(w.conn.NewInbox()); err != nil {
			return 0, err
		}
	}
	took, err := drain(p.h, count, func(ctx context.Context, worker int, done *jobs) error { return workers[worker].work(ctx, done) })
	if err != nil {
		return 0, err
	}
	return took, expectAcknowledged(p.h.ctx, workers[0].consumer)
}

type peerWorker struct {
	conn          *nats.Conn
	consumer      jetstream.Consumer
	confirmations *nats.Subscription
}

// work does one batch of jobs. It asks for each acknowledgement to be confirmed, as
// DoubleAck does, but waits for the confirmations together.
func (w peerWorker) work(ctx context.Context, done *jobs) error {
	batch, err := w.consumer.Fetch(batchRecords, jetstream.FetchMaxWait(waitTimeout))
	if err != nil {
		return err
	}
	sent := 0
	for m := range batch.Messages() {
		if err := errors.Join(done.do(keyOf(m.Subject()), m.Data()), w.conn.PublishRequest(m.Reply(), w.confirmations.Subject, nil)); err != nil {
			return err
		}
		sent++
	}
	for range sent {
		if _, err := w.confirmations.NextMsgWithContext(ctx); err != nil {
			return err
		}
	}
	return batch.Error()
}

func expectAcknowledged(ctx context.Context, consumer jetstream.Consumer) error {
	info, err := consumer.Info(ctx)
	if err == nil && (info.NumPending > 0 || info.NumAckPending > 0) {
		err = fmt.Errorf("%d messages are undelivered, and %d unacknowledged", info.NumPending, info.NumAckPending)
	}
	return err
}
