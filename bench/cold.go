package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/httpapi"
	"github.com/logd/logd/internal/archive"
	"github.com/logd/logd/internal/archive/bucket"
	"github.com/logd/logd/internal/archive/bucket/buckettest"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/server/engine"
	"github.com/logd/logd/internal/sys/wait"
)

// bucketDelay is added to each request to the archive.
const bucketDelay = 30 * time.Millisecond

// serveSlowArchive serves a node from this process, so that its bucket can be slowed down.
func serveSlowArchive(h *harness) (*cluster, error) {
	dir, quiet := filepath.Join(h.dir, "archive"), slog.New(slog.DiscardHandler)
	slow := buckettest.Wrap(bucket.Dir(dir))
	slow.Set(buckettest.Always(buckettest.Fault{Delay: bucketDelay}))
	node, err := engine.OpenArchiving(h.ctx, replica.Config{Dir: filepath.Join(h.dir, "data")}, archive.Config{Bucket: slow, URL: "file://" + dir})
	if err != nil {
		return nil, err
	}
	server := httptest.NewServer(httpapi.New(node, httpapi.Config{Logger: quiet}))
	h.cleanup(server.Close)
	h.cleanup(func() { _ = node.Close() })
	c := &cluster{h: h}
	if c.client, err = client.Connect(client.Config{Addrs: []string{server.URL}, Logger: quiet}); err != nil {
		return nil, err
	}
	h.cleanup(func() { _ = c.client.Close() })
	_, err = c.client.DeclareTopic(h.ctx, topic, api.TopicSettings{})
	return c, err
}

// awaitLocal waits until the topic keeps at most limit bytes on the node.
func (c *cluster) awaitLocal(limit int64) error {
	return c.h.await("records to move to the archive", func(ctx context.Context) error {
		t, err := c.client.Topic(ctx, topic)
		if local := t.Bytes - t.Cold.Bytes; err == nil && local > limit {
			return fmt.Errorf("%d bytes are local", local)
		}
		return err
	})
}

// moveAll makes all of the topic's records cold.
func (c *cluster) moveAll() error {
	if _, err := c.client.DeclareTopic(c.h.ctx, topic, api.TopicSettings{Retention: api.Retention{LocalMaxBytes: new(int64(1))}}); err != nil {
		return err
	}
	return c.awaitLocal(0)
}

func coldReplay(h *harness) (result, error) {
	count := scaled[int64](h.options, 1_000_000, 10_000) // nearly three times the cache of segments
	c, err := serveSlowArchive(h)
	if err == nil {
		err = c.fill(h.ctx, c.write, count)
	}
	if err != nil {
		return result{}, err
	}
	var want digest
	for n := range count {
		want.add(generate(nil, n))
	}
	pass := func() (float64, error) {
		var got digest
		start, err := c.replay(h, count, &got)
		if err == nil && got != want {
			err = fmt.Errorf("the %d records that were read are not the %d that were written", got.count, count)
		}
		return float64(count) / time.Since(start).Seconds(), err
	}
	local, err := h.repeat(pass)
	if err != nil {
		return result{}, err
	}
	began := time.Now()
	if err := c.moveAll(); err != nil {
		return result{}, err
	}
	moving := single("moving to the archive", "records/s", float64(count)/time.Since(began).Seconds())
	cold, err := h.repeat(pass)
	if err != nil {
		return result{}, err
	}
	fromDisk, fromArchive := medianOf("local", "records/s", local), medianOf("cold", "records/s", cold)
	return report(ratioOf("cold over local", fromArchive, fromDisk).atLeast(0.5), fromArchive, fromDisk, moving), nil
}

func coldGrowth(h *harness) (result, error) {
	limit := scaled[int64](h.options, 64<<20, 256<<10)
	c, err := startCluster(h, 1, api.TopicSettings{Retention: api.Retention{LocalMaxBytes: &limit}}, "--archive", "file://"+filepath.Join(h.dir, "archive"))
	if err != nil {
		return result{}, err
	}
	var peakStore atomic.Int64
	stop := h.background(func(ctx context.Context) error {
		for {
			u, err := diskUsage(c.Nodes[0].Dir)
			peakStore.Store(max(peakStore.Load(), int64(u.store*(1<<20))))
			if err = errors.Join(err, wait.For(ctx, 100*time.Millisecond)); err != nil {
				return err
			}
		}
	})
	half := 5 * limit / valueBytes
	var store, memory [2]figure
	for i, size := range []string{"5 times the limit", "10 times"} {
		if err := errors.Join(c.fill(h.ctx, c.write, half), c.awaitLocal(limit)); err != nil {
			return result{}, err
		}
		peak, err := peakResident(c.Nodes[0].PID())
		if err != nil {
			return result{}, err
		}
		store[i], memory[i] = single("peak store through "+size, "MiB", mebibytes(peakStore.Load())), single("peak resident through "+size, "MiB", peak)
	}
	stop()

	// With no local record left, the store holds only what grows.
	if err := c.moveAll(); err != nil {
		return result{}, err
	}
	if _, err := c.client.CompactTopic(h.ctx, topic); err != nil { // It returns once the freed space is back.
		return result{}, err
	}
	u, err := diskUsage(c.Nodes[0].Dir)
	if err != nil {
		return result{}, err
	}
	return report(
		single("peak store over the limit", "x", store[1].Value/mebibytes(limit)).atMost(3), store[0], store[1],
		ratioOf("peak resident, 10 times over 5", memory[1], memory[0]).atMost(maxDrift), memory[0], memory[1],
		single("store for each cold record", "bytes", u.store*(1<<20)/float64(2*half)),
	), c.verify()
}
