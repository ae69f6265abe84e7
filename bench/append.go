package main

import (
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/logd/logd/api"
)

func appendBatch(h *harness) (result, error) {
	onLogd := func(h *harness) (float64, error) {
		c, err := startCluster(h, 3, api.TopicSettings{})
		if err != nil {
			return 0, err
		}
		return batchRate(h, &c.source, slices.Repeat([]writer{c.write}, batchWriters), c.verify)
	}
	onPeer := func(name string, newWriter func(*nats.Conn) (writer, error)) peerMode {
		return peerMode{name, func(h *harness, synced bool) (float64, error) {
			p, err := startPeer(h, synced)
			if err != nil {
				return 0, err
			}
			writers, err := p.writers(batchWriters, newWriter)
			if err != nil {
				return 0, err
			}
			return batchRate(h, &p.source, writers, p.verify)
		}}
	}
	return comparison{
		unit: "records/s", logd: onLogd, target: 2.5, unsyncedTarget: 1.5,
		modes: []peerMode{onPeer("async", asyncWriter), onPeer("atomic batch", atomicWriter), onPeer("fast batch", fastWriter)},
	}.run(h)
}

func batchRate(h *harness, s *source, writers []writer, verify func() error) (float64, error) {
	warmUp, measured := scaled(h.options, time.Second, 0), scaled(h.options, 4*time.Second, 200*time.Millisecond)
	if _, err := s.rate(h.ctx, writers, batchRecords, warmUp); err != nil {
		return 0, err
	}
	rate, err := s.rate(h.ctx, writers, batchRecords, measured)
	if err != nil {
		return 0, err
	}
	return rate, verify()
}
