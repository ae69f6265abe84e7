package proctest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/logd/logd/internal/sys/child"
)

// patience bounds every wait. It is long because the machine may be very busy.
const patience = time.Minute

// Node is one node of a cluster, whose process may be running or not. Its fields
// may be changed while it is not.
type Node struct {
	Name string
	// Dir is the data directory, and LogFile has the output of every run.
	Dir, LogFile string
	// Addr is its client address, and URL that address with "http://".
	Addr, URL string
	// PeerAddr is where the other nodes reach it.
	PeerAddr string
	// KafkaAddr is empty without Config.Kafka.
	KafkaAddr string
	// Args are the arguments of logd, and Env is added to its environment.
	Args, Env []string
	// Program is the path of the binary. The default is this source's.
	Program string

	cluster *Cluster

	mu      sync.Mutex
	process *child.Process // The latest one, or nil.
}

func (n *Node) current() *child.Process {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.process
}

// Running reports whether the process exists. A paused one does.
func (n *Node) Running() bool { return n.current().Running() }

// PID returns the ID of the latest process.
func (n *Node) PID() int { return n.current().PID() }

// Start starts the process, and returns once it answers. It may have no leader.
func (n *Node) Start() error {
	if err := n.launch(); err != nil {
		return err
	}
	return n.await("/healthz")
}

// WaitReady returns once the node can serve a linearizable read.
func (n *Node) WaitReady() error { return n.await("/readyz") }

func (n *Node) launch() (err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process.Running() {
		return fmt.Errorf("%s is already running", n.Name)
	}
	if n.Program == "" {
		if n.Program, err = Binary(); err != nil {
			return err
		}
	}
	cmd := child.Command(n.Program, n.Args...)
	cmd.Env = append(cmd.Env, n.Env...)
	n.process, err = n.cluster.children.Start(cmd, n.LogFile)
	return err
}

func (n *Node) await(path string) error {
	return poll(func(ctx context.Context) (done bool, err error) {
		if !n.Running() {
			return true, fmt.Errorf("%s is not running:\n%s", n.Name, n.Log())
		}
		err = n.request(ctx, http.MethodGet, path, nil)
		return err == nil, err
	})
}

// poll calls try until it is done, and returns its last error.
func poll(try func(context.Context) (done bool, err error)) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for {
		done, err := try(ctx)
		if done {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("after %v: %w", patience, err)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// Signal sends a signal to the process, if there is one.
func (n *Node) Signal(sig syscall.Signal) { n.current().Signal(sig) }

// Pause freezes the process, with its sockets open.
func (n *Node) Pause() { n.Signal(syscall.SIGSTOP) }

// Resume continues a paused process.
func (n *Node) Resume() { n.Signal(syscall.SIGCONT) }

// Kill sends SIGKILL, and returns once the process is gone.
func (n *Node) Kill() { n.current().Kill() }

// Stop sends SIGTERM, and fails unless the process then exits with status 0.
func (n *Node) Stop() error {
	n.Signal(syscall.SIGTERM)
	n.Resume()
	return n.Wait()
}

// Wait returns once the process has ended, with nil if its status was 0.
func (n *Node) Wait() error {
	p := n.current()
	if p == nil {
		return nil
	}
	select {
	case <-p.Exited():
		return p.Wait()
	case <-time.After(patience):
		return errors.New(n.Name + " is still running after " + patience.String())
	}
}

// Log returns all that the node has printed.
func (n *Node) Log() string {
	text, _ := os.ReadFile(n.LogFile)
	return string(text)
}
