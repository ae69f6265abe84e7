package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
)

const (
	shortHistory = 100
	// loadSteps is how many events each key gains in a round. It spans the distance between
	// two snapshots, so every length of the tail after a snapshot is measured.
	loadSteps = 32
)

type deposited struct{ Cents int64 }

func (deposited) EventType() string { return "deposited" }

// account is a key whose every event deposits one cent.
type account struct {
	key    string
	events int64
}

func (a *account) deposit(c *cluster, events int64) error {
	for events > 0 {
		n := min(events, api.MaxCommitRecords)
		if err := c.write(c.h.ctx, slices.Repeat([]api.Draft{client.NewEvent(a.key, deposited{1})}, int(n))); err != nil {
			return err
		}
		a.events, events = a.events+n, events-n
	}
	return nil
}

// load returns the milliseconds that a load took, and fails if its state is wrong.
func (a *account) load(h *harness, balances *client.Aggregate[int64]) (float64, error) {
	began := time.Now()
	cents, _, err := balances.Load(h.ctx, a.key)
	if err == nil && cents != a.events {
		err = fmt.Errorf("%s has %d cents after %d events", a.key, cents, a.events)
	}
	return milliseconds(time.Since(began)), err
}

func aggregateLoad(h *harness) (result, error) {
	c, err := startCluster(h, 3, api.TopicSettings{})
	if err != nil {
		return result{}, err
	}
	balances := client.NewAggregate(c.client, "balance", client.AggregateConfig{Topic: topic},
		client.Fold(func(cents *int64, e deposited) { *cents += e.Cents }))
	long := &account{key: "long"}
	if err := long.deposit(c, scaled[int64](h.options, 100_000, 1000)); err != nil {
		return result{}, err
	}
	first, err := long.load(h, balances)
	if err != nil {
		return result{}, err
	}

	loads := scaled(h.options, 20, 1) // of each key, after each event
	var means [2][]float64
	for round := range h.rounds {
		short := &account{key: fmt.Sprint("short-", round)}
		if err := short.deposit(c, shortHistory); err != nil {
			return result{}, err
		}
		var total [2]float64
		for step := range loadSteps * loads {
			for i, a := range []*account{short, long} {
				if step%loads == 0 {
					if err := a.deposit(c, 1); err != nil {
						return result{}, err
					}
				}
				took, err := a.load(h, balances)
				if err != nil {
					return result{}, err
				}
				total[i] += took
			}
		}
		for i := range means {
			means[i] = append(means[i], total[i]/float64(loadSteps*loads))
		}
	}
	few, many := medianOf("load of 100 events", "ms", means[0]), medianOf("load of 100,000 events", "ms", means[1])
	return report(ratioOf("100,000 events over 100", many, few).atMost(2), few, many, single("first load of 100,000, with no snapshot", "ms", first)), nil
}
