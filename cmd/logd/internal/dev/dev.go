// Package dev is what `logd dev` runs: three nodes with tokens, each a process on loopback, until
// it is stopped. A node that exits is started again, so that a user can kill one to try failover.
package dev

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/rpc"
	"github.com/logd/logd/internal/sys/child"
)

const (
	nodeCount = 3
	// startTimeout is how long the cluster may take to form.
	startTimeout = time.Minute
	// shownLogBytes of a node's log are shown if it cannot start.
	shownLogBytes = 1000
	appTokenName  = "app"
)

// Config describes a cluster.
type Config struct {
	// Executable is logd.
	Executable string
	// Dir keeps the data, logs and tokens. The default is a temporary directory, which is removed.
	Dir string
	// Port is the first node's, and the others follow it. With 0, free ports are picked.
	Port int
	// RestartAfter is how long a node that has exited stays down.
	RestartAfter time.Duration
	// Ready is called once the cluster takes writes.
	Ready func(Cluster) error
	// Notify is told when a node exits or starts again. It is called by one goroutine at a time.
	Notify func(line string)
}

// Cluster is what a user needs to reach the nodes.
type Cluster struct {
	Dir                 string
	Nodes               []Node
	Leader              string
	RootToken, AppToken string
}

// Node is one process.
type Node struct {
	Name, Addr string
	PID        int
}

type run struct {
	Config
	children     child.Group
	addrs, peers []string
	notifying    sync.Mutex
}

// Run runs a cluster until ctx ends. Its processes are gone when it returns.
func Run(ctx context.Context, cfg Config) (err error) {
	r := &run{Config: cfg}
	if r.Dir == "" {
		if r.Dir, err = os.MkdirTemp("", "logd-dev-"); err != nil {
			return fmt.Errorf("%w; set TMPDIR or --data to a directory that can be written", err)
		}
		defer func() { err = errors.Join(err, os.RemoveAll(r.Dir)) }()
	}
	defer r.children.Close() // Killing loses nothing, since every write is synced.
	if err := r.chooseAddresses(); err != nil {
		return err
	}
	cluster := Cluster{Dir: r.Dir}
	if cluster.RootToken, err = r.rootToken(); err != nil {
		return err
	}
	processes := make([]*child.Process, nodeCount)
	for i := range processes {
		if processes[i], err = r.start(i); err != nil {
			return err
		}
		cluster.Nodes = append(cluster.Nodes, Node{nodeName(i), r.addrs[i], processes[i].PID()})
	}
	if err := r.form(ctx, &cluster, processes); ctx.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	if err := r.Ready(cluster); err != nil {
		return err
	}
	var keepers sync.WaitGroup
	for i, p := range processes {
		keepers.Go(func() { r.keepRunning(ctx, i, p) })
	}
	keepers.Wait()
	return nil
}

func nodeName(i int) string { return fmt.Sprintf("n%d", i+1) }

func (r *run) path(name string) string { return filepath.Join(r.Dir, name) }

func (r *run) logFile(i int) string { return r.path(nodeName(i) + ".log") }

func (r *run) start(i int) (*child.Process, error) {
	return r.children.Start(child.Command(r.Executable, "serve", "--name", nodeName(i), "--data", r.path(nodeName(i)), "--auth-file", r.path(rootHashFile),
		"--listen", r.addrs[i], "--peer-listen", r.peers[i], "--peers", strings.Join(r.peers, ",")), r.logFile(i))
}

// form founds the cluster unless it exists, and fills in its leader and the application's token.
// It fails as soon as a node exits.
func (r *run) form(ctx context.Context, cluster *Cluster, processes []*child.Process) (err error) {
	ctx, abort := context.WithCancelCause(ctx)
	var watchers sync.WaitGroup
	defer func() {
		if err != nil {
			err = fmt.Errorf("start the cluster: %w", cmp.Or(context.Cause(ctx), err))
		}
		abort(nil)
		watchers.Wait()
	}()
	for i, p := range processes {
		watchers.Go(func() {
			select {
			case <-p.Exited():
				text, _ := os.ReadFile(r.logFile(i))
				abort(fmt.Errorf("%s exited. Its last output:\n%s", nodeName(i), strings.TrimSpace(string(text[max(len(text)-shownLogBytes, 0):]))))
			case <-ctx.Done():
			}
		})
	}
	c, err := client.Connect(client.Config{Addrs: r.addrs, Token: cluster.RootToken, RetryTimeout: startTimeout, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	defer c.Close()
	if _, err := c.InitCluster(ctx); err != nil {
		return err
	}
	tokens, err := c.Tokens(ctx) // It waits for a leader.
	if err != nil {
		return err
	}
	cluster.AppToken, err = r.remembered(appTokenFile, func() (string, error) {
		for _, t := range tokens {
			if t.Name == appTokenName { // Its secret is lost.
				if err := c.RevokeToken(ctx, t.Name); err != nil {
					return "", err
				}
			}
		}
		return c.CreateToken(ctx, appTokenName, api.Rights{Append: []string{"*"}, Consume: []string{"*"}})
	})
	if err != nil {
		return err
	}
	state, err := c.Cluster(ctx)
	cluster.Leader = state.Leader
	return err
}

// keepRunning starts node i again whenever it exits, until ctx ends.
func (r *run) keepRunning(ctx context.Context, i int, p *child.Process) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.Exited():
		}
		err := cmp.Or(p.Wait(), errors.New("exit status 0"))
		for err != nil {
			r.notify("%s is down (%v), and starts again in %v", nodeName(i), err, r.RestartAfter)
			if !rpc.Sleep(ctx, r.RestartAfter) {
				return
			}
			p, err = r.start(i)
		}
		r.notify("%s has started again, as process %d", nodeName(i), p.PID())
	}
}

func (r *run) notify(format string, args ...any) {
	r.notifying.Lock()
	defer r.notifying.Unlock()
	r.Notify(fmt.Sprintf(format, args...))
}
