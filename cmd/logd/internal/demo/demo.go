// Package demo is what `logd demo` runs. It starts three nodes and two instances of a
// projection, each as a process. While it appends records, it kills the leader and one
// instance. Then it checks that every record was applied exactly once.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/rpc"
	"github.com/logd/logd/internal/sys/child"
	"github.com/logd/logd/partitions"
)

const (
	// The records are spread over at least this many appends, one each tick, so that
	// there is something to watch.
	appends = 100
	tick    = 30 * time.Millisecond
	// An append stays well within the limits of a commit.
	maxAppendRecords = 5000
	maxAppendBytes   = 1 << 20
	// stallTimeout is how long the demo waits for progress before it fails.
	stallTimeout = time.Minute
)

// Config describes a run. Every field is needed.
type Config struct {
	// Executable is logd. With InstanceArgs and the nodes' addresses, joined by
	// commas, it must call [RunInstance].
	Executable   string
	InstanceArgs []string
	// Records come from [Read].
	Records []api.Draft
	// Progress gets a line for each step, and the progress bar.
	Progress io.Writer
}

type run struct {
	Config
	dir       string
	children  child.Group
	watchers  sync.WaitGroup
	abort     context.CancelCauseFunc
	display   *display
	watchdog  *time.Timer
	client    *client.Client
	nodes     []*process
	instances []*process

	appended atomic.Int64
	applied  int
}

// Run runs the demo, and returns the totals by key. Its processes and files are gone when
// it returns, even after an error.
func Run(ctx context.Context, cfg Config) (totals []Total, err error) {
	dir, err := os.MkdirTemp("", "logd-demo-")
	if err != nil {
		return nil, fmt.Errorf("%w; set TMPDIR to a directory that can be written", err)
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	r := &run{Config: cfg, dir: dir, abort: abort, display: newDisplay(cfg.Progress, len(cfg.Records))}
	r.watchdog = time.AfterFunc(stallTimeout, func() { abort(fmt.Errorf("nothing has moved for %v", stallTimeout)) })
	defer func() {
		r.watchdog.Stop()
		r.display.clear()
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		if r.client != nil {
			_ = r.client.Close()
		}
		r.children.Close()
		r.watchers.Wait()
		err = errors.Join(err, os.RemoveAll(dir))
	}()

	addrs, err := r.startNodes(ctx)
	if err != nil {
		return nil, err
	}
	if err := r.startInstances(ctx, addrs); err != nil {
		return nil, err
	}
	if err := r.appendAndKill(ctx); err != nil {
		return nil, err
	}
	return check(ctx, r.client, r.Records)
}

func (r *run) startNodes(ctx context.Context) (addrs []string, _ error) {
	const nodes = 3
	ports, err := r.children.Ports(2 * nodes)
	if err != nil {
		return nil, err
	}
	addrs, peers := ports[:nodes], ports[nodes:]
	for i := range nodes {
		name := fmt.Sprintf("n%d", i+1)
		node, err := r.start(name, "serve", "--name", name, "--data", filepath.Join(r.dir, name),
			"--listen", addrs[i], "--peer-listen", peers[i], "--peers", strings.Join(peers, ","))
		if err != nil {
			return nil, err
		}
		r.nodes = append(r.nodes, node)
	}
	r.client, err = client.Connect(client.Config{Addrs: addrs, RetryTimeout: stallTimeout, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	if _, err := r.client.InitCluster(ctx); err != nil {
		return nil, fmt.Errorf("found the cluster: %w", err)
	}
	if _, err := r.client.DeclareTopic(ctx, topic, api.TopicSettings{Partitions: partitionCount}); err != nil {
		return nil, fmt.Errorf("create the topic: %w", err)
	}
	leader, err := r.leader(ctx)
	if err != nil {
		return nil, err
	}
	r.display.printf("Started nodes n1, n2 and n3 on loopback; %s leads", leader.name)
	return addrs, nil
}

func (r *run) startInstances(ctx context.Context, addrs []string) error {
	for _, name := range []string{"instance A", "instance B"} {
		instance, err := r.start(name, append(slices.Clone(r.InstanceArgs), strings.Join(addrs, ","))...)
		if err != nil {
			return err
		}
		r.instances = append(r.instances, instance)
	}
	if _, err := r.awaitBalance(ctx); err != nil {
		return err
	}
	r.display.printf("Started instances A and B of a projection; each owns %d partitions", partitionCount/2)
	return nil
}

// appendAndKill appends the records, and kills the leader and an instance half-way.
func (r *run) appendAndKill(ctx context.Context) error {
	// Appends continue during the kills, up to pauseAt. The rest wait until the kills are
	// done.
	half := len(r.Records) / 2
	pauseAt := half + len(r.Records)/20
	killed := make(chan struct{})
	appendCtx, stop := context.WithCancel(ctx)
	var appending sync.WaitGroup
	defer appending.Wait()
	defer stop()
	appending.Go(func() {
		err := r.appendPaced(appendCtx, r.Records[:pauseAt])
		if err == nil {
			select {
			case <-killed:
				err = r.appendPaced(appendCtx, r.Records[pauseAt:])
			case <-appendCtx.Done():
			}
		}
		if err != nil && appendCtx.Err() == nil {
			r.abort(fmt.Errorf("append: %w", err))
		}
	})

	if err := r.watch(ctx, func([]*process) bool { return int(r.appended.Load()) >= half }); err != nil {
		return err
	}
	owners, err := r.awaitBalance(ctx)
	if err != nil {
		return err
	}
	leader, err := r.leader(ctx)
	if err != nil {
		return err
	}
	// Kill the instance that owns the next record's partition.
	victim := owners[partitions.Of([]byte(r.Records[pauseAt].Key), partitionCount)]
	victim.Kill()
	leader.Kill()
	r.display.printf("kill -9 the leader %s and %s, with %s of %s records appended",
		leader.name, victim.name, Number(int(r.appended.Load())), Number(len(r.Records)))
	close(killed)

	if leader, err = r.leader(ctx); err != nil {
		return err
	}
	r.display.printf("%s leads now", leader.name)
	var survivor *process
	return r.watch(ctx, func(owners []*process) bool {
		if survivor == nil && owners[0] != nil && owners[0] != victim && countOwned(owners, owners[0]) == partitionCount {
			survivor = owners[0]
			r.display.printf("The lease of %s ran out; %s owns all %d partitions", victim.name, survivor.name, partitionCount)
		}
		return survivor != nil && r.applied == len(r.Records)
	})
}

func (r *run) appendPaced(ctx context.Context, records []api.Draft) error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	perAppend := min((len(r.Records)+appends-1)/appends, maxAppendRecords)
	for ; len(records) > 0; <-ticker.C {
		n := 0
		for bytes := 0; n < min(perAppend, len(records)) && bytes < maxAppendBytes; n++ {
			bytes += len(records[n].Key) + len(records[n].Value)
		}
		if _, err := r.client.Append(ctx, topic, records[:n]...); err != nil {
			return err
		}
		r.appended.Add(int64(n))
		records = records[n:]
	}
	return nil
}

// leader waits for a leader that is alive.
func (r *run) leader(ctx context.Context) (*process, error) {
	for {
		cluster, err := r.client.Cluster(ctx)
		if err != nil {
			return nil, fmt.Errorf("find the leader: %w", err)
		}
		if i := slices.IndexFunc(r.nodes, func(n *process) bool { return n.name == cluster.Leader && !n.Killed() }); i >= 0 {
			return r.nodes[i], nil
		}
		if !rpc.Sleep(ctx, tick) {
			return nil, ctx.Err()
		}
	}
}

// awaitBalance waits until each instance owns half of the partitions.
func (r *run) awaitBalance(ctx context.Context) (balanced []*process, _ error) {
	err := r.watch(ctx, func(owners []*process) bool {
		balanced = owners
		return countOwned(owners, r.instances[0]) == partitionCount/2 && countOwned(owners, r.instances[1]) == partitionCount/2
	})
	return balanced, err
}

func countOwned(owners []*process, instance *process) (n int) {
	for _, owner := range owners {
		if owner == instance {
			n++
		}
	}
	return n
}

// watch shows the projection's progress until done returns true. done is given the owner
// of each partition, or nil for one that has none.
func (r *run) watch(ctx context.Context, done func(owners []*process) bool) error {
	for ; ctx.Err() == nil; rpc.Sleep(ctx, tick) {
		appended := int(r.appended.Load()) // Read this first, so that the report includes these records.
		report, err := r.client.Consumer(api.Projection, projection).Report(ctx)
		switch {
		case errors.Is(err, api.ErrConsumerNotFound):
			continue // No instance has declared it yet.
		case err != nil:
			return fmt.Errorf("ask for the projection's report: %w", err)
		case report.Halt != nil:
			return fmt.Errorf("the projection halted at position %d: %s", report.Halt.Position, report.Halt.Error)
		}
		progress, before := report.Topics[0], r.applied
		if progress.Pending != nil {
			r.applied = max(r.applied, appended-int(*progress.Pending))
		}
		if r.applied > before {
			r.watchdog.Reset(stallTimeout)
		}
		if appended > 0 && before < len(r.Records) {
			r.display.progress(appended, r.applied)
		}
		owners := make([]*process, partitionCount)
		for _, p := range progress.Partitions {
			for _, instance := range r.instances {
				// An instance's name begins with the ID of its process.
				if p.State == api.Owned && strings.HasPrefix(p.Instance, fmt.Sprintf("%d-", instance.PID())) {
					owners[p.Partition] = instance
				}
			}
		}
		if done(owners) {
			return nil
		}
	}
	return ctx.Err()
}
