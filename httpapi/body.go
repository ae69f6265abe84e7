package httpapi

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/validate"
)

// budget is a semaphore that never blocks. Unlike semaphore.Weighted it tells how much is left,
// and can be overdrawn, both of which [replyMeter] needs.
type budget struct{ free atomic.Int64 }

func (b *budget) tryAcquire(n int64) bool {
	for {
		free := b.free.Load()
		if free < n {
			return false
		}
		if b.free.CompareAndSwap(free, free-n) {
			return true
		}
	}
}

func (b *budget) release(n int64) { b.free.Add(n) }

// readBody reads the whole body before anything acts on it, so that a truncated upload stores
// nothing and a slow one blocks no other request.
func (x *exchange) readBody() error {
	declared := x.r.ContentLength
	gzipped, err := isGzipped(x.r.Header)
	switch {
	case declared == 0:
		return nil
	case declared > api.MaxRequestBytes:
		return errBodyTooLarge()
	case err != nil:
		return err
	}
	control := http.NewResponseController(x.w)
	body := &upload{x: x, control: control, began: time.Now()}
	x.body, err = x.readAll(body, declared)
	body.finish()
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return api.ErrUnavailable.Errorf("the body came too slowly: it may pause for %v, and take %v in all", bodyIdleTimeout, bodyTimeout)
	case api.CodeOf(err) != "":
		return err
	case err != nil:
		return validate.Invalid("body", "it was cut short after %d bytes: %v", len(x.body), err)
	}
	_ = control.SetReadDeadline(time.Time{}) // The deadline would end a long poll.
	if gzipped && len(x.body) > 0 {
		return x.inflate()
	}
	return nil
}

// readAll reads a body of a declared length, or of any allowed length if that is negative. It
// charges the memory to the exchange. The buffer has one spare byte, to detect that r is too long.
func (x *exchange) readAll(r io.Reader, declared int64) ([]byte, error) {
	limit := declared
	if declared < 0 {
		limit = api.MaxRequestBytes
	}
	var data []byte
	for {
		if len(data) == cap(data) {
			size := min(max(freeBodyBytes, 4*int64(len(data))), limit+1)
			if size == limit {
				size++
			}
			if err := x.growBody(int64(len(data)), size, declared); err != nil {
				return nil, err
			}
			data = append(make([]byte, 0, size), data...)
		}
		n, err := r.Read(data[len(data):cap(data)])
		data = data[:len(data)+n]
		switch {
		case int64(len(data)) > limit:
			return nil, errBodyTooLarge()
		case errors.Is(err, io.EOF):
			return data, nil
		case err != nil:
			return data, err
		}
	}
}

func errBodyTooLarge() error {
	return &api.Error{
		Code: api.ErrTooLarge, Field: "body", Limit: api.MaxRequestBytes,
		Detail: fmt.Sprintf("body: it is over the limit of %d bytes; send the records in several requests", api.MaxRequestBytes),
	}
}
