package main

import (
	"time"

	"github.com/logd/logd/api"
)

// manyPartitions measures what a trickle of appends costs a projection that is spread wide.
func manyPartitions(h *harness) (result, error) {
	const appendsPerSecond = 35
	c, err := startCluster(h, 3, api.TopicSettings{Partitions: scaled(h.options, 1024, 64)})
	if err != nil {
		return result{}, err
	}
	count := scaled(h.options, 50, 4)
	var p *counting
	for range count {
		if p, err = c.count(); err != nil {
			return result{}, err
		}
	}
	if _, err := p.awaitOwners(count); err != nil {
		return result{}, err
	}
	stop := c.pace(h, c.write, 1, time.Second/appendsPerSecond)
	busiest, err := c.busiestWhenIdle()
	stop()
	if err != nil {
		return result{}, err
	}
	return report(medianOf("busiest node", "% of core", busiest).under(15)), p.verify()
}
