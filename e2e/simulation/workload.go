package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/e2e/simulation/simnet"
	"github.com/logd/logd/internal/protocol/httpwire"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
	"github.com/logd/logd/internal/sys/wait"
)

const (
	// mixedWorkers of the workers make every kind of call, and feed the consumers. The others
	// mostly write, through shared requests, which is many times cheaper to simulate.
	mixedWorkers = 8
	callsPerTick = 4
	inputKeys    = 16
	scanLimit    = 20
)

// clientHosts are where the workers run.
var clientHosts = []string{"c1", "c2"}

// caller is a client, and its name in the history.
type caller struct {
	*client.Client
	name string
}

// connect is client.Connect on the simulated network.
func (r *run) connect(from *simnet.Process, name string, nodes ...*node) caller {
	transport := httpwire.NewTransport(nil)
	transport.Proxy, transport.DialContext = nil, simnet.Dialer{From: from, Timeout: httpwire.DialTimeout, KeepAlive: httpwire.TCPKeepAlive}.DialContext
	var backends []wire.Backend
	for _, n := range nodes {
		backends = append(backends, httpwire.NewRemote("http://"+n.name+":"+httpPort, &http.Client{Transport: transport}, ""))
	}
	cfg := rpc.Config{Nodes: backends, Remote: true, Logger: r.logger.With("client", name), OnClose: transport.CloseIdleConnections}
	return caller{(*client.Client)(rpc.New(cfg)), name}
}

// worker makes one call at a time.
type worker struct {
	*run
	caller
	random *rand.Rand
	mixed  bool
	// register is the key that it swaps, and version the last position that it saw there.
	register string
	version  api.Position
	// written is the position of its last write.
	written api.Position
}

// work makes calls until stop ends, and lets the last one finish.
func (w *worker) work(stop context.Context) {
	for wait.For(stop, wait.UntilTick(w.plan.Tick)) == nil {
		timeout := pick(w.random, 300*time.Millisecond, 3*time.Second, 20*time.Second, 20*time.Second)
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		for range callsPerTick {
			// Every call draws as many numbers, so that no result changes a later choice.
			if choice, detail := w.random.IntN(100), w.random.IntN(1<<20); ctx.Err() == nil {
				w.call(ctx, choice, detail)
			}
		}
		cancel()
	}
}

func (w *worker) call(ctx context.Context, choice, detail int) {
	key := "k" + strconv.Itoa(detail%inputKeys)
	switch {
	case !w.mixed && choice < 1, w.mixed && choice < 25:
		w.readRegister(ctx)
	case !w.mixed && choice < 20, w.mixed && choice < 40:
		w.swap(ctx)
	case !w.mixed:
		_ = w.append(ctx, &op{topic: plainTopic, key: key, parts: 1})
	case choice < 50:
		_ = w.head(ctx)
	case choice < 60:
		w.scan(ctx, []string{inputTopic, plainTopic}[detail%2])
	case choice < 63:
		w.schedule(ctx, key, time.Duration(detail%3000)*time.Millisecond)
	case choice < 70:
		w.appendTwice(ctx, &op{topic: inputTopic, key: key, parts: 1})
	default:
		_ = w.append(ctx, &op{topic: inputTopic, key: key, parts: 1 + detail/inputKeys%3})
	}
}

func (w *worker) record(kind string, o *op, call func() error) error {
	o.client, o.kind = w.name, kind
	return w.history.record(o, call)
}

func (w *worker) commit(ctx context.Context, o *op, commit api.Commit) error {
	commit.Records = o.drafts()
	done, err := w.Commit(ctx, commit)
	if err == nil {
		o.position, w.written = done.Last, done.Last
	}
	return err
}

func (w *worker) append(ctx context.Context, o *op) error {
	return w.record(appendOp, o, func() error { return w.commit(ctx, o, api.Commit{}) })
}

// appendTwice repeats a commit under an idempotency key, which must make the two one operation.
func (w *worker) appendTwice(ctx context.Context, o *op) {
	_ = w.record(appendOp, o, func() error {
		commit := api.Commit{IdempotencyKey: strconv.Itoa(o.id)}
		first, second := w.commit(ctx, o, commit), w.commit(ctx, o, commit)
		if first == nil || second == nil {
			return nil
		}
		return errors.Join(first, second)
	})
}

func (w *worker) swap(ctx context.Context) {
	o := &op{topic: registerTopic, key: w.register, after: w.version, parts: 1}
	err := w.record(swapOp, o, func() error {
		return w.commit(ctx, o, api.Commit{Conditions: []api.Condition{{Topic: o.topic, Key: o.key, After: o.after}}})
	})
	if err == nil {
		w.version = o.position
	}
}

func (w *worker) schedule(ctx context.Context, key string, delay time.Duration) {
	o := &op{topic: timerTopic, key: key, parts: 1}
	_ = w.record(scheduleOp, o, func() error {
		return w.ScheduleAt(ctx, o.topic, fmt.Sprint("t", o.id), time.Now().Add(delay), o.drafts()[0])
	})
}

func (w *worker) readRegister(ctx context.Context) {
	o := &op{topic: registerTopic, key: w.register, caughtUp: true}
	_ = w.record(latestOp, o, func() error {
		record, err := w.Latest(ctx, o.topic, o.key)
		if errors.Is(err, api.ErrKeyNotFound) {
			return nil
		} else if err == nil {
			o.seen, w.version = []entry{entryOf(record)}, record.Position
		}
		return err
	})
}

func (w *worker) head(ctx context.Context) error {
	o := &op{}
	return w.record(headOp, o, func() (err error) {
		o.position, err = w.Head(ctx)
		return err
	})
}

// scan reads on from the worker's last write.
func (w *worker) scan(ctx context.Context, topic string) {
	o := &op{topic: topic, after: w.written}
	_ = w.record(scanOp, o, func() error {
		page, err := w.Page(ctx, client.Query{Topic: topic, Start: api.After(o.after), Limit: scanLimit})
		for _, record := range page.Records {
			o.seen = append(o.seen, entryOf(record))
		}
		o.caughtUp = page.CaughtUp
		return err
	})
}

// follow reads inputTopic through every fault, as one scan, until stop ends.
func (w *worker) follow(stop context.Context) {
	o := &op{topic: inputTopic}
	_ = w.record(scanOp, o, func() error {
		for at := o.after; wait.For(stop, retryPause) == nil; {
			for record, err := range w.Follow(stop, client.Query{Topic: o.topic, Start: api.After(at)}) {
				if err == nil {
					o.seen, at = append(o.seen, entryOf(record)), record.Position
				}
			}
		}
		return nil
	})
}
