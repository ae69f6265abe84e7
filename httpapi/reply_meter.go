package httpapi

import (
	"context"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
)

// replyMeter is one exchange's backend. It charges the current reply to a budget, so that clients
// that ask for large pages and read them slowly cannot exhaust memory.
type replyMeter struct {
	wire.Backend
	replies *budget
	charged int64
}

func (m *replyMeter) Call(ctx context.Context, req wire.Request) (any, error) {
	m.release() // A stream has sent its previous page by now.
	// A delivery counts as an attempt once it is made, so its reply must be sent even if
	// that overdraws the budget.
	mayOverdraw := req.Op == wire.Receive.Op
	if mayOverdraw && m.replies.free.Load() < 0 {
		return nil, errRepliesFull()
	}
	out, err := m.Backend.Call(wire.WithPageBudget(ctx, m.maxPageBytes), req)
	size := replyBytes(out) - freeReplyBytes
	switch {
	case err != nil || size <= 0:
		return out, err
	case mayOverdraw:
		m.replies.release(-size)
	case !m.replies.tryAcquire(size):
		return nil, errRepliesFull()
	}
	m.charged = size
	return out, nil
}

// maxPageBytes returns the size limit of the next page. It falls as the budget runs low, so that
// few pages have to be refused.
func (m *replyMeter) maxPageBytes() int {
	return int(max(m.replies.free.Load()/(replyCopies*pageShare), streamPageBytes))
}

func (m *replyMeter) release() {
	m.replies.release(m.charged)
	m.charged = 0
}

func errRepliesFull() error {
	return api.ErrOverloaded.Errorf("this node is sending as many large replies as it can; try again in a moment, or ask for less with limit or max_bytes")
}

// replyBytes estimates the memory for a reply's records, in binary and as JSON together.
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
