package replica

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/logd/logd/internal/cluster/peer"
)

// Answer is one member's reply to a question.
type Answer struct {
	Member
	Body []byte
	Err  error
}

// OnAsk sets the function with which this node answers [Replica.Ask].
func (r *Replica) OnAsk(answer func(ctx context.Context, question []byte) ([]byte, error)) {
	r.answer.Store(&answer)
}

// Ask sends a question to every member concurrently, including this node, and returns the
// answers sorted by name. Only ctx bounds the wait.
func (r *Replica) Ask(ctx context.Context, question []byte) []Answer {
	return r.callAll(ctx, peer.Questions, peer.KindAsk, question)
}

func (r *Replica) answerQuestion(ctx context.Context, question []byte) ([]byte, error) {
	answer := r.answer.Load()
	if answer == nil {
		return nil, errors.New("it is still starting")
	}
	return (*answer)(ctx, question)
}

func (r *Replica) callAll(ctx context.Context, lane peer.Lane, kind peer.Kind, body []byte) []Answer {
	members := r.members()
	answers := make([]Answer, len(members))
	var wg sync.WaitGroup
	for i, m := range members {
		a := &answers[i]
		a.Member = m
		wg.Go(func() {
			if m.ID != r.id {
				if a.Body, a.Err = r.network.Call(ctx, m.Target(), lane, kind, body); a.Err != nil && lane == peer.Questions && ctx.Err() != nil {
					r.network.Drop(m.ID, lane) // Closing the connection cancels the work at the other end.
				}
				return
			}
			var parts [][]byte
			parts, a.Err = r.handle(ctx, peer.Request{Member: true, Kind: kind, Body: body})
			a.Body = slices.Concat(parts...)
		})
	}
	wg.Wait()
	slices.SortFunc(answers, func(a, b Answer) int { return strings.Compare(a.Name, b.Name) })
	return answers
}
