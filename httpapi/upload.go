package httpapi

import (
	"net/http"
	"sync"
	"time"

	"github.com/logd/logd/api"
)

// upload is a request body that times out if it stalls or takes too long. It may stall for much
// less time while it holds room that other requests lack.
type upload struct {
	x       *exchange
	control *http.ResponseController
	began   time.Time

	mu sync.Mutex
	// holding is the budget that the upload has room in, while it waits for its sender.
	holding *bodyBudget
	// recentBytes is how much has arrived since check last ran.
	recentBytes int
	// check runs evictIfStalled. It is nil before the upload holds room, and once it is finished.
	check   *time.Timer
	evicted bool
}

func (u *upload) Read(p []byte) (int, error) {
	u.mu.Lock()
	_ = u.control.SetReadDeadline(time.Now().Add(min(bodyIdleTimeout, bodyTimeout-time.Since(u.began))))
	if u.holding = u.x.heldBudget(); u.holding != nil && u.check == nil {
		u.check = time.AfterFunc(bodyReservationTime, u.evictIfStalled)
	}
	u.mu.Unlock()

	n, err := u.x.r.Body.Read(p)

	u.mu.Lock()
	defer u.mu.Unlock()
	if u.holding, u.recentBytes = nil, u.recentBytes+n; u.evicted {
		return n, api.ErrOverloaded.Errorf("the body stalled while other large requests were waiting for its memory; send it again")
	}
	return n, err
}

func (u *upload) evictIfStalled() {
	u.mu.Lock()
	defer u.mu.Unlock()
	switch {
	case u.check == nil:
	case u.holding != nil && u.recentBytes < minUploadProgressBytes && u.holding.isShort():
		u.evicted = true
		_ = u.control.SetReadDeadline(u.began) // This ends the read.
	default:
		u.recentBytes = 0
		u.check.Reset(bodyReservationTime)
	}
}

func (u *upload) finish() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.check != nil {
		u.check.Stop()
		u.check = nil
	}
}
