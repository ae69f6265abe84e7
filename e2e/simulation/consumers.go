package main

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/sys/wait"
)

const (
	leaseTTL   = 2 * time.Second
	foldsTable = "folds"
)

// consumerKeys are the consumers of inputTopic. Each copies its records to a topic of its own
// name, and the projection also folds them into foldsTable.
var consumerKeys = []api.ConsumerKey{{Type: api.Projection, Name: "projection"}, {Type: api.Route, Name: "route"}, {Type: api.Queue, Name: "queue"}}

// fold is a key's row: how many records it has taken in, and a hash that depends on their order.
type fold struct {
	Count int
	Hash  uint32
}

func (f fold) with(s source) fold { return fold{f.Count + 1, f.Hash*16777619 + uint32(s.op)} }

// consumerHost runs an instance of each consumer, and starts them again when they end.
type consumerHost struct {
	*run
	name string
	// stalls counts the faults that keep its handlers from returning.
	stalls atomic.Int32

	mu sync.Mutex
	// end kills the current process, or asks it to stop.
	end func(how string)
}

// The ways to end a process.
const (
	byKill      = "kill"
	byPowerLoss = "power loss"
	byRequest   = "request"
)

func (h *consumerHost) define(c *client.Client) []*client.Consumer {
	cfg := client.ConsumerConfig{
		Topics: []string{inputTopic}, Start: api.Earliest(),
		MaxAttempts: 1000, Backoff: api.Backoff{Initial: 10 * time.Millisecond, Max: 200 * time.Millisecond},
	}
	leased, queued := cfg, cfg
	leased.LeaseTTL, queued.AckTimeout = leaseTTL, leaseTTL
	copyTo := func(topic string) func(context.Context, *client.Tx, client.Message) error {
		return func(_ context.Context, tx *client.Tx, m client.Message) error {
			for h.stalls.Load() > 0 { // It ignores its context, as a frozen process would.
				time.Sleep(retryPause)
			}
			return tx.Append(topic, api.Draft{Key: m.Key, Value: m.Value})
		}
	}
	table := client.NewTable[fold](c, foldsTable)
	project := func(ctx context.Context, tx *client.Tx, m client.Message) error {
		if err := table.In(tx).Update(ctx, m.Key, func(row fold) fold { return row.with(entryOf(m.Record).source) }); err != nil {
			return err
		}
		return copyTo("projection")(ctx, tx, m)
	}
	return []*client.Consumer{
		client.Project(c, "projection", client.Tables(table), leased, client.OnRecord(project)),
		client.Route(c, "route", leased, client.OnRecord(copyTo("route"))),
		client.Work(c, "queue", queued, client.OnRecord(copyTo("queue"))),
	}
}

func (h *consumerHost) supervise(stop context.Context) {
	for stop.Err() == nil {
		network := h.network.Start(h.name)
		c := h.connect(network, h.name, h.nodes...)
		alive, die := context.WithCancel(stop)
		running, terminate := context.WithCancel(alive)
		var powerLoss atomic.Bool
		exit := sync.OnceFunc(func() {
			network.End(powerLoss.Load())
			die()
			go c.Close()
		})
		h.mu.Lock()
		h.end = func(how string) {
			if powerLoss.Store(how == byPowerLoss); how != byRequest {
				exit()
			}
			terminate()
		}
		h.mu.Unlock()
		go func() {
			defer exit()
			if err := client.Run(running, h.define(c.Client)...); running.Err() == nil {
				h.report("consumer-stopped", "%s at %s: %v", h.name, seconds(now()), err)
			}
		}()
		<-alive.Done()
		exit()
		_ = wait.For(stop, restartDelay)
	}
}

func (h *consumerHost) restart(how string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.end(how)
}
