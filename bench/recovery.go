package main

import (
	"errors"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/sys/wait"
)

func failover(h *harness) (result, error) {
	c, err := startCluster(h, 3, api.TopicSettings{})
	if err != nil {
		return result{}, err
	}
	stop := c.pace(h, c.write, 10, 10*time.Millisecond)
	outages, err := h.repeat(func() (float64, error) {
		if err := wait.For(h.ctx, scaled(h.options, 2*time.Second, 200*time.Millisecond)); err != nil {
			return 0, err
		}
		leader, err := c.Leader()
		if err != nil {
			return 0, err
		}
		start := time.Now()
		leader.Kill()
		if err := c.write(h.ctx, c.next(1)); err != nil {
			return 0, err
		}
		outage := time.Since(start)
		return milliseconds(outage), c.restartStopped()
	})
	if err != nil {
		return result{}, err
	}
	stop()
	return report(worstOf("SIGKILL to a new write", "ms", outages).atMost(2000)), c.verify()
}

func restart(h *harness) (result, error) {
	held := scaled[int64](h.options, 10_000_000, 20_000)
	c, err := startCluster(h, 1, api.TopicSettings{})
	if err != nil {
		return result{}, err
	}
	node, more := c.Nodes[0], held
	starts, err := h.repeat(func() (float64, error) {
		if err := c.fill(h.ctx, c.write, more); err != nil {
			return 0, err
		}
		more = held / 100 // So that each later start has a Raft log to replay too.
		node.Kill()
		start := time.Now()
		err := c.restartStopped()
		return milliseconds(time.Since(start)), err
	})
	if err != nil {
		return result{}, err
	}
	disk, err := diskUsage(node.Dir)
	return report(
		worstOf("start to ready", "ms", starts).under(5000),
		single("held", "records", float64(c.taken.Load())),
		single("data directory", "MiB", disk.total()),
	), errors.Join(err, c.verify())
}

func idle(h *harness) (result, error) {
	c, err := startCluster(h, 3, api.TopicSettings{})
	if err != nil {
		return result{}, err
	}
	if err := c.fill(h.ctx, c.write, 1000); err != nil {
		return result{}, err
	}
	alone, err := c.busiestWhenIdle()
	if err != nil {
		return result{}, err
	}
	p, err := c.count()
	if err == nil {
		err = p.catchUp()
	}
	if err != nil {
		return result{}, err
	}
	polled, err := c.busiestWhenIdle()
	if err != nil {
		return result{}, err
	}
	return report(
		medianOf("busiest node", "% of core", alone).under(3),
		medianOf("busiest node, with a projection waiting", "% of core", polled).under(3),
	), p.verify()
}

// busiestWhenIdle returns for each round the largest share of a core that a node used.
func (c *cluster) busiestWhenIdle() ([]float64, error) {
	window := scaled(c.h.options, 3*time.Second, 500*time.Millisecond)
	used := make([]time.Duration, len(c.Nodes))
	measure := func() (busiest float64, _ error) {
		start := time.Now()
		if err := wait.For(c.h.ctx, window); err != nil {
			return 0, err
		}
		for i, n := range c.Nodes {
			total, err := cpuTime(n.PID())
			if err != nil {
				return 0, err
			}
			busiest, used[i] = max(busiest, 100*(total-used[i]).Seconds()/time.Since(start).Seconds()), total
		}
		return busiest, nil
	}
	if _, err := measure(); err != nil { // Earlier work ends, and used gets its first readings.
		return nil, err
	}
	return c.h.repeat(measure)
}
