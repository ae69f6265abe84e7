package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/sys/child"
	"github.com/logd/logd/internal/sys/wait"
)

const (
	// instanceVariable makes this program an instance of the projection. It holds
	// the cluster's addresses.
	instanceVariable = "BENCH_INSTANCE_OF"
	countsTable      = "counts"
)

// counter defines a projection that counts records by key into a table.
func counter(c *client.Client, observe func(client.Message)) *client.Consumer {
	table := client.NewTable[int64](c, countsTable)
	return client.Project(c, "counter", client.Tables(table), client.ConsumerConfig{Topics: []string{topic}},
		client.OnRecord(func(ctx context.Context, tx *client.Tx, m client.Message) error {
			observe(m)
			return table.In(tx).Update(ctx, m.Key, func(n int64) int64 { return n + 1 })
		}))
}

// runInstance is the process that a workload stops or kills.
func runInstance(ctx context.Context, addrs string) error {
	c, err := client.Connect(client.Config{Addrs: strings.Split(addrs, ",")})
	if err != nil {
		return err
	}
	defer c.Close()
	return client.Run(ctx, counter(c, func(client.Message) {}))
}

// counting is an instance of the projection in this process.
type counting struct {
	*cluster
	projection *client.Consumer

	mu sync.Mutex
	// began has the time of the first record that it handled in each partition,
	// under its latest lease there.
	began map[int]firstRecord
}

type firstRecord struct {
	epoch api.Epoch
	since time.Time
}

func startCounting(h *harness) (*counting, error) {
	c, err := startCluster(h, 3, api.TopicSettings{})
	if err != nil {
		return nil, err
	}
	return c.count()
}

func (c *cluster) count() (*counting, error) {
	conn, err := c.connect()
	if err != nil {
		return nil, err
	}
	p := &counting{cluster: c, began: map[int]firstRecord{}}
	p.projection = counter(conn, func(m client.Message) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if m.Epoch > p.began[m.Partition].epoch {
			p.began[m.Partition] = firstRecord{m.Epoch, time.Now()}
		}
	})
	if err := p.projection.Declare(c.h.ctx); err != nil {
		return nil, err
	}
	c.h.background(func(ctx context.Context) error { return client.Run(ctx, p.projection) })
	return p, nil
}

func (p *counting) catchUp() error {
	t, err := p.client.Topic(p.h.ctx, topic)
	if err != nil {
		return err
	}
	return p.projection.Wait(p.h.ctx, t.HighWaterMark)
}

// verify fails unless every record was stored once, and counted once.
func (p *counting) verify() error {
	if err := errors.Join(p.catchUp(), p.cluster.verify()); err != nil {
		return err
	}
	got := map[string]int64{}
	for row, err := range client.NewTable[int64](p.client, countsTable).List(p.h.ctx, "") {
		if err != nil {
			return err
		}
		got[row.Key] = row.Value
	}
	return p.expectCounts(got)
}

// expectCounts fails unless got counts by key what the source has handed out.
func (s *source) expectCounts(got map[string]int64) error {
	want := map[string]int64{}
	value := make([]byte, 0, valueBytes)
	for n := range s.taken.Load() {
		key, _ := generate(value, n)
		want[key]++
	}
	if !maps.Equal(got, want) {
		return fmt.Errorf("the table's counts of %d keys differ from those of the %d that were written", len(got), len(want))
	}
	return nil
}

func applied(h *harness) (result, error) {
	p, err := startCounting(h)
	if err != nil {
		return result{}, err
	}
	if err := errors.Join(p.write(h.ctx, p.next(batchRecords)), p.catchUp()); err != nil {
		return result{}, err
	}
	var appends, tails []float64
	medians, err := h.repeat(func() (float64, error) {
		var acknowledged, done []float64
		for range scaled(h.options, 200, 20) {
			if err := wait.For(h.ctx, 10*time.Millisecond); err != nil {
				return 0, err
			}
			start := time.Now()
			position, err := p.client.Append(h.ctx, topic, p.next(1)...)
			if err != nil {
				return 0, err
			}
			acknowledged = append(acknowledged, milliseconds(time.Since(start)))
			if err := p.projection.Wait(h.ctx, position); err != nil {
				return 0, err
			}
			done = append(done, milliseconds(time.Since(start)))
		}
		appends, tails = append(appends, median(acknowledged)), append(tails, quantile(done, 0.99))
		return median(done), nil
	})
	if err != nil {
		return result{}, err
	}
	return report(
		medianOf("append to applied, median", "ms", medians).under(10),
		medianOf("append to applied, p99", "ms", tails),
		medianOf("the append alone, median", "ms", appends),
	), p.verify()
}

func handover(h *harness) (result, error) {
	return loseInstances(h, syscall.SIGTERM, 100*time.Millisecond)
}

func takeover(h *harness) (result, error) {
	return loseInstances(h, syscall.SIGKILL, time.Second)
}

// loseInstances has a second instance join under load, and ends it with sig. It
// times how long the first takes to handle a record in each partition left behind.
func loseInstances(h *harness, sig syscall.Signal, target time.Duration) (result, error) {
	p, err := startCounting(h)
	if err != nil {
		return result{}, err
	}
	self, err := os.Executable()
	if err != nil {
		return result{}, err
	}
	stop := p.pace(h, p.write, 10, 10*time.Millisecond)
	var recoveries []float64
	pauses, err := h.repeat(func() (float64, error) {
		alone, err := p.awaitOwners(1)
		if err != nil {
			return 0, err
		}
		cmd := child.Command(self)
		cmd.Env = append(cmd.Env, instanceVariable+"="+strings.Join(p.Addrs(), ","))
		other, err := h.start("instance", cmd)
		if err != nil {
			return 0, err
		}
		shared, err := p.awaitOwners(2)
		if err != nil {
			return 0, err
		}
		if err := errors.Join(wait.For(h.ctx, scaled(h.options, time.Second, 0)), p.catchUp()); err != nil {
			return 0, err
		}
		start := time.Now()
		other.Signal(sig)
		var pause time.Duration
		for i, partition := range shared {
			if partition.Instance == alone[i].Instance {
				continue
			}
			since, err := p.awaitResumed(partition)
			if err != nil {
				return 0, err
			}
			if since.Before(start) {
				return 0, fmt.Errorf("the second instance lost partition %d before it was signalled", partition.Partition)
			}
			pause = max(pause, since.Sub(start))
		}
		err = p.catchUp()
		recoveries = append(recoveries, milliseconds(time.Since(start)))
		return milliseconds(pause), err
	})
	if err != nil {
		return result{}, err
	}
	stop()
	return report(
		worstOf("signal to resumed", "ms", pauses).under(milliseconds(target)),
		medianOf("signal to backlog applied", "ms", recoveries),
	), p.verify()
}

// awaitOwners returns the partitions, once they are spread evenly over count instances.
func (p *counting) awaitOwners(count int) (partitions []api.PartitionProgress, _ error) {
	err := p.h.await("an even spread of partitions", func(ctx context.Context) error {
		r, err := p.projection.Report(ctx)
		if err != nil {
			return err
		}
		partitions = r.Topics[0].Partitions
		shares := map[string]int{}
		for _, partition := range partitions {
			shares[partition.Instance]++
		}
		for _, partition := range partitions {
			if extra := shares[partition.Instance] - len(partitions)/count; partition.State != api.Owned || len(shares) != count || extra < 0 || extra > 1 {
				return fmt.Errorf("the instances hold %v", shares)
			}
		}
		return nil
	})
	return partitions, err
}

// awaitResumed returns when this instance first handled a record of a partition,
// under a later lease than the given one.
func (p *counting) awaitResumed(lost api.PartitionProgress) (since time.Time, _ error) {
	err := p.h.await("a partition to resume", func(context.Context) error {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.began[lost.Partition].epoch <= lost.Epoch {
			return fmt.Errorf("no record of partition %d was handled", lost.Partition)
		}
		since = p.began[lost.Partition].since
		return nil
	})
	return since, err
}
