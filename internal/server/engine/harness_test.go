package engine

import (
	"bytes"
	"context"
	"errors"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

// maxWait is so long that a request must be woken for its test to pass.
const maxWait = api.MaxWait

var groupKey = api.ConsumerKey{Type: api.Group, Name: "g"}

type node struct {
	*Engine
	t *testing.T
}

// open starts a node with a topic "t" of two partitions, and a group that reads it.
func open(t *testing.T, s api.ConsumerSettings) node {
	t.Parallel()
	n := start(t, replica.Config{Dir: t.TempDir()})
	do(n, wire.PutTopic, wire.PutTopicRequest{Topic: "t", TopicSettings: api.TopicSettings{Partitions: 2}})
	s.Topics = []string{"t"}
	do(n, wire.Declare, wire.DeclareRequest{ConsumerKey: groupKey, ConsumerSettings: s})
	return n
}

// do makes a call that must succeed.
func do[In, Out any](n node, op wire.Typed[In, Out], in In) *Out {
	n.t.Helper()
	out, err := op.Call(n.t.Context(), n, &in)
	if err != nil {
		n.t.Fatalf("%s: %v", op.Name, err)
	}
	return out
}

// startLongPoll starts a call, and returns once the node is holding it open. The returned
// function waits for the answer, and fails the test if the call was never woken.
func startLongPoll[In, Out any](n node, op wire.Typed[In, Out], in In) func() (*Out, error) {
	n.t.Helper()
	var out *Out
	var err error
	ctx, cancel := context.WithTimeout(n.t.Context(), maxWait-time.Second)
	n.t.Cleanup(cancel)
	before, answered := n.waiting.Load(), make(chan struct{})
	go func() {
		defer close(answered)
		out, err = op.Call(ctx, n, &in)
	}()
	testkit.Eventually(n.t, op.Name+" is held open", func() bool {
		select {
		case <-answered:
			n.t.Fatalf("%s answered at once: %+v, %v", op.Name, out, err)
		default:
		}
		return n.waiting.Load() != before
	})
	return func() (*Out, error) {
		n.t.Helper()
		if <-answered; errors.Is(err, context.DeadlineExceeded) {
			n.t.Fatalf("%s was never woken", op.Name)
		}
		return out, err
	}
}

func (n node) commit(c api.Commit) {
	n.t.Helper()
	_, err := n.try(c)
	testkit.Check(n.t, err)
}

func (n node) append(kind string) {
	n.commit(api.Commit{Records: []api.Draft{{Topic: "t", Type: kind, Partition: new(0)}}})
}

func (n node) index() uint64 { return peek(n.Engine, func(v *fsm.View) uint64 { return v.Index }) }

func polling(instance string, wait time.Duration) wire.PollRequest {
	return wire.PollRequest{ConsumerKey: groupKey, Instance: instance, Wait: wait}
}

func start(t *testing.T, cfg replica.Config) node {
	t.Helper()
	cfg.ReserveBytes = -1
	e, err := Open(t.Context(), cfg)
	testkit.Check(t, err)
	t.Cleanup(func() {
		if err := e.Close(); err != nil && e.Err() == nil {
			t.Error(err)
		}
	})
	return node{e, t}
}

func (n node) backup() []byte {
	n.t.Helper()
	var out bytes.Buffer
	if err := n.Download(n.t.Context(), wire.Request{Op: wire.Backup.Op, In: &wire.BackupRequest{}}, &out); err != nil {
		n.t.Fatal(err)
	}
	return out.Bytes()
}

func restored(t *testing.T, backup []byte) node {
	t.Helper()
	cfg := replica.Config{Dir: t.TempDir()}
	if _, err := Restore(t.Context(), bytes.NewReader(backup), cfg); err != nil {
		t.Fatal(err)
	}
	return start(t, cfg)
}

// try makes a commit, and returns its outcome.
func (n node) try(c api.Commit) (api.Committed, error) {
	var b encoded.Batch
	b.Add(&c)
	out, err := wire.Commit.Call(n.t.Context(), n, &b)
	if err != nil {
		return api.Committed{}, err
	}
	return out.Outcomes[0].Committed, check(out.Outcomes[0].Error)
}

// fill appends count records of key "k" to topic "t".
func (n node) fill(count int) api.Committed {
	n.t.Helper()
	c := api.Commit{Records: make([]api.Draft, count)}
	for i := range c.Records {
		c.Records[i] = api.Draft{Topic: "t", Key: "k"}
	}
	done, err := n.try(c)
	testkit.Check(n.t, err)
	return done
}

// errorOf makes a call, and returns only its error.
func errorOf[In, Out any](n node, op wire.Typed[In, Out], in In) error {
	_, err := op.Call(n.t.Context(), n, &in)
	return err
}

// idle returns after d, through a read that waits for a record which never comes.
func (n node) idle(d time.Duration) {
	n.t.Helper()
	do(n, wire.Read, wire.ReadRequest{Topic: "t", Selection: wire.Selection{Start: api.StartLatest, Freshness: wire.Freshness{Consistency: api.Local, Wait: d}}})
}
