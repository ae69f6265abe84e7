package httpapi

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/logd/logd/api"
)

// bodyBudget bounds the memory for bodies of one range of sizes.
type bodyBudget struct {
	*semaphore.Weighted
	// lastShortage is when a request last found too little room.
	lastShortage atomic.Pointer[time.Time]
}

func newBodyBudget() *bodyBudget { return &bodyBudget{Weighted: semaphore.NewWeighted(maxBodiesBytes)} }

// isShort reports whether a request may still be waiting for room, or about to try again.
func (b *bodyBudget) isShort() bool {
	last := b.lastShortage.Load()
	return last != nil && time.Since(*last) < bodyRoomWait
}

// bodyRoom is one request's share of a budget for bodies.
type bodyRoom struct {
	budget *bodyBudget
	held   int64
	// reserved is taken from the budget too, for the part of an upload that is still to come.
	// The expiry timer gives it back.
	reserved atomic.Int64
	expiry   *time.Timer
}

// growBody charges the exchange for a buffer of size bytes, in place of one of oldSize. Declared
// is the body's length, or negative if that is unknown.
func (x *exchange) growBody(oldSize, size, declared int64) error {
	switch {
	case size <= freeBodyBytes:
		return nil
	case declared >= 0:
		return x.growDeclaredBody(oldSize, size, declared+1)
	}
	room := x.roomFor(size)
	if !x.acquire(room, size) {
		return errNoBodyRoom()
	}
	room.held += size
	if oldSize > freeBodyBytes {
		x.roomFor(oldSize).release(oldSize)
	}
	return nil
}

// growDeclaredBody first reserves room for the final buffer, so that an upload is not refused
// half way. The reservation expires, so that a slow upload holds only the buffer that it has.
func (x *exchange) growDeclaredBody(oldSize, size, finalSize int64) error {
	room := x.roomFor(finalSize)
	if room.held == 0 {
		if !x.acquire(room, finalSize) {
			return errNoBodyRoom()
		}
		if room.held = size; size < finalSize {
			room.reserved.Store(finalSize - size)
			room.expiry = time.AfterFunc(bodyReservationTime, room.releaseReserved)
		}
		return nil
	}
	more := size - oldSize
	if !room.useReserved(more) && !x.acquire(room, more) {
		return errNoBodyRoom()
	}
	room.held += more
	return nil
}

func errNoBodyRoom() error {
	return api.ErrOverloaded.Errorf("this node is holding as many large requests as it can; try again in a moment")
}

// useReserved takes size bytes of the reservation, unless it has expired.
func (r *bodyRoom) useReserved(size int64) bool {
	left := r.reserved.Load()
	return left >= size && r.reserved.CompareAndSwap(left, left-size)
}

func (r *bodyRoom) releaseReserved() { r.budget.Release(r.reserved.Swap(0)) }

func (x *exchange) roomFor(size int64) *bodyRoom {
	if size <= maxMediumBodyBytes {
		return &x.mediumRoom
	}
	return &x.largeRoom
}

// heldBudget returns the budget that the exchange's buffer is charged to, or nil.
func (x *exchange) heldBudget() *bodyBudget {
	switch {
	case x.largeRoom.held > 0:
		return x.largeRoom.budget
	case x.mediumRoom.held > 0:
		return x.mediumRoom.budget
	}
	return nil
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
	room.budget.lastShortage.Store(new(time.Now()))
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

func (r *bodyRoom) releaseAll() {
	if r.expiry != nil && r.expiry.Stop() {
		r.releaseReserved()
	}
	r.release(r.held)
}

func (x *exchange) releaseBody() {
	x.mediumRoom.releaseAll()
	x.largeRoom.releaseAll()
}
