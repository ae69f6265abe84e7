package httpapi

import (
	"context"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
)

// metered is one exchange's backend. It charges the reply in hand to a budget, so
// that readers who ask for large pages and take them slowly cannot fill the memory.
type metered struct {
	wire.Backend
	replies *budget
	charged int64
}

func (m *metered) Call(ctx context.Context, req wire.Request) (any, error) {
	m.release() // A stream has sent its last page by now.
	// Deliveries count as attempts once they are taken, so they go out on credit.
	credit := req.Op == wire.Receive.Op
	if credit && m.replies.free.Load() < 0 {
		return nil, errRepliesFull()
	}
	out, err := m.Backend.Call(wire.WithRoom(ctx, m.room), req)
	size := replyBytes(out) - freeReplyBytes
	switch {
	case err != nil || size <= 0:
		return out, err
	case credit:
		m.replies.give(-size)
	case !m.replies.take(size):
		return nil, errRepliesFull()
	}
	m.charged = size
	return out, nil
}

// room makes pages shorter as the budget runs low, so that few have to be refused.
func (m *metered) room() int {
	return int(max(m.replies.free.Load()/(replyCopies*pageShare), streamPageBytes))
}

func (m *metered) release() {
	m.replies.give(m.charged)
	m.charged = 0
}

func errRepliesFull() error {
	return api.ErrOverloaded.Errorf("this node is sending as many large replies as it can; try again in a moment, or ask for less with limit or max_bytes")
}

// replyBytes estimates what a reply's records take, as they are and as JSON together.
func replyBytes(out any) int64 {
	size, count := 0, 0
	one := func(r *encoded.Record) { size, count = size+len(r.Body), count+1 }
	many := func(r *encoded.Records) { size, count = len(r.Bytes()), r.Len() }
	switch out := out.(type) {
	case *wire.Page:
		many(&out.Records)
	case *wire.PollReply:
		many(&out.Records)
	case *wire.LookupReply:
		many(&out.Records)
	case *wire.StateReply:
		many(&out.Records)
	case *encoded.Record:
		one(out)
	case *wire.ReceiveReply:
		for i := range out.Deliveries {
			one(&out.Deliveries[i].Record)
		}
	case *wire.DeadLetterList:
		for i := range out.DeadLetters {
			one(&out.DeadLetters[i].Record)
		}
	}
	return replyCopies*int64(size) + recordFrameBytes*int64(count)
}
