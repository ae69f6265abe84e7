package engine

import (
	"context"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/server/liveness"
	"github.com/logd/logd/internal/store"
)

// leaderCall is a question that only the leader can answer, from its liveness table. Between
// nodes it is its number, and its argument as JSON.
type leaderCall[In, Out any] struct {
	number byte
	answer func(*leading, *In) (*Out, error)
}

// The questions for the leader. They need format 2.
var (
	admitPoll     = newLeaderCall(1, (*leading).admitPoll)
	continuePolls = newLeaderCall(2, (*leading).continuePolls)
	renew         = newLeaderCall(3, (*leading).renew)
	noteClosed    = newLeaderCall(4, (*leading).noteClosed)
	admitLeave    = newLeaderCall(5, (*leading).admitLeave)
)

var leaderCalls = map[byte]func(ctx context.Context, e *Engine, argument []byte) ([]byte, error){}

func newLeaderCall[In, Out any](number byte, answer func(*leading, *In) (*Out, error)) leaderCall[In, Out] {
	q := leaderCall[In, Out]{number, answer}
	leaderCalls[number] = func(ctx context.Context, e *Engine, argument []byte) ([]byte, error) {
		in := new(In)
		if err := json.Unmarshal(argument, in, store.JSON, json.RejectUnknownMembers(false)); err != nil {
			return nil, api.ErrUnavailable.Errorf("the leader cannot read the question: %v", err)
		}
		out, err := q.answerHere(ctx, e, in)
		if err != nil {
			return nil, err
		}
		return json.Marshal(out, store.JSON)
	}
	return q
}

// answerAsLeader answers another node's leaderCall.
func (e *Engine) answerAsLeader(ctx context.Context, question []byte) ([]byte, error) {
	if len(question) == 0 || leaderCalls[question[0]] == nil {
		return nil, api.ErrUnavailable.Errorf("the leader does not know the question")
	}
	return leaderCalls[question[0]](ctx, e, question[1:])
}

// ask returns the leader's answer. This node then holds every commit made before the call.
func (q leaderCall[In, Out]) ask(ctx context.Context, e *Engine, in *In) (out *Out, err error) {
	var unsendable error
	answer, err := e.replica.AskLeader(ctx, func() (err error) {
		out, err = q.answerHere(ctx, e, in)
		return err
	}, func() (question []byte) {
		question, unsendable = json.Marshal(in, store.JSON)
		return append([]byte{q.number}, question...)
	})
	switch {
	case unsendable != nil:
		return nil, api.ErrInvalid.Errorf("the request cannot be sent to the leader: %v", unsendable)
	case err != nil || answer == nil:
		return out, err
	}
	out = new(Out)
	if err := json.Unmarshal(answer, out, store.JSON, json.RejectUnknownMembers(false)); err != nil {
		return nil, api.ErrOutcomeUnknown.Errorf("the leader's answer cannot be read: %v", err)
	}
	return out, nil
}

// leading is one question that this node is answering as the leader.
type leading struct {
	*Engine
	ctx   context.Context
	table *liveness.Table
	// confirmed says that a majority has confirmed the table's term since the question came.
	confirmed bool
}

// answerHere gives an answer, or a refusal, only once a majority has confirmed that this node
// still led when the question came.
func (q leaderCall[In, Out]) answerHere(ctx context.Context, e *Engine, in *In) (*Out, error) {
	table, err := e.livenessTable(ctx)
	if err != nil {
		return nil, err
	}
	l := &leading{Engine: e, ctx: ctx, table: table}
	out, err := q.answer(l, in)
	if !l.confirmed {
		if err := e.confirmTerm(ctx, table.Term); err != nil {
			return nil, err
		}
	}
	return out, err
}

// confirmTerm succeeds if this node leads a majority in term, and has applied what is committed.
func (e *Engine) confirmTerm(ctx context.Context, term uint64) error {
	if err := e.replica.Sync(ctx); err != nil {
		return err
	}
	if now, _ := e.replica.LeaderTerm(); now != term {
		return replica.ErrNotLeader
	}
	return nil
}

// livenessTable returns the table of the term that this node leads.
func (e *Engine) livenessTable(ctx context.Context) (*liveness.Table, error) {
	term, _ := e.replica.LeaderTerm()
	for term != 0 {
		old := e.liveness.Load()
		if old != nil && old.Term >= term {
			return old, nil
		}
		if err := e.confirmTerm(ctx, term); err != nil {
			return nil, err
		}
		table, err := readLocal(e, func(v *fsm.View) (*liveness.Table, error) { return liveness.New(term, v.Consumers), nil })
		if err != nil {
			return nil, err
		}
		if e.liveness.CompareAndSwap(old, table) {
			notify(e.scanDue)
		}
	}
	return nil, replica.ErrNotLeader
}

// runLiveness logs the deadlines of overdue instances, while this node leads.
func (e *Engine) runLiveness() {
	consumerChanged, stop := e.machine.Watch(fsm.AnyConsumer)
	defer stop()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		_, leaderChanged := e.replica.LeaderTerm()
		wait, joined := e.scanLiveness(), consumerChanged
		if !e.replica.Leading() || wait > 0 {
			joined = nil
		}
		if timer.Stop(); wait > 0 {
			timer.Reset(wait)
		}
		select {
		case <-timer.C:
		case <-joined:
		case <-e.scanDue:
		case <-leaderChanged:
		case <-e.running.Done():
		}
		if e.running.Err() != nil || e.replica.Err() != nil {
			return
		}
	}
}

// scanLiveness returns how soon to scan again, or 0 if there is nothing to scan.
func (e *Engine) scanLiveness() (next time.Duration) {
	if !e.replica.Leading() || !peek(e, hasInstances) {
		return 0
	}
	table, err := e.livenessTable(e.running)
	if err != nil {
		return minTickInterval
	}
	deadlines := peek(e, func(v *fsm.View) (deadlines []command.Deadline) {
		deadlines, next = table.Scan(v.Consumers)
		return deadlines
	})
	for some := range slices.Chunk(deadlines, maxCommandMembers) {
		out, _, err := propose(e.running, e, fsm.SetDeadlines, &command.SetDeadlines{Term: table.Term, Deadlines: some}, command.RequestID{})
		if err != nil {
			break // The next scan finds them again.
		}
		for i, set := range out.Set {
			if set {
				table.Logged(some[i])
			}
		}
	}
	return next
}

// hasInstances reports whether any instance's liveness is up to the leader's memory.
func hasInstances(v *fsm.View) bool {
	for range v.Consumers.Members() {
		return v.Uses(2)
	}
	return false
}

// notify sends on a channel with room for one value, unless it is full.
func notify(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
