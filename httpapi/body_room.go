package httpapi

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/logd/logd/api"
)

// bodyRoom is one request's share of a budget for bodies.
type bodyRoom struct {
	budget *semaphore.Weighted
	held   int64
}

// growBody charges the exchange for a buffer of size bytes, in place of one of oldSize.
func (x *exchange) growBody(oldSize, size int64) error {
	if size <= freeBodyBytes {
		return nil
	}
	room := x.roomFor(size)
	if !x.acquire(room, size) {
		return api.ErrOverloaded.Errorf("this node is holding as many large requests as it can; try again in a moment")
	}
	room.held += size
	if oldSize > freeBodyBytes {
		x.roomFor(oldSize).release(oldSize)
	}
	return nil
}

func (x *exchange) roomFor(size int64) *bodyRoom {
	if size <= maxMediumBodyBytes {
		return &x.mediumRoom
	}
	return &x.largeRoom
}

// acquire waits its turn for room, while TCP holds the sender back. A refusal in the middle of
// an upload would look like a broken connection, and the retry would send everything again.
//
// It does not wait if the request already holds some of that budget, because two such requests
// could wait for each other. Nor does it in HTTP/2, where an unread body blocks the other
// requests of its connection.
func (x *exchange) acquire(room *bodyRoom, size int64) bool {
	if room.budget.TryAcquire(size) {
		return true
	}
	if room.held > 0 || x.r.ProtoMajor > 1 {
		return false
	}
	ctx, cancel := context.WithTimeout(x.r.Context(), bodyRoomWait)
	defer cancel()
	return room.budget.Acquire(ctx, size) == nil
}

func (r *bodyRoom) release(size int64) {
	if size > 0 {
		r.held -= size
		r.budget.Release(size)
	}
}

func (x *exchange) releaseBody() {
	x.mediumRoom.release(x.mediumRoom.held)
	x.largeRoom.release(x.largeRoom.held)
}
