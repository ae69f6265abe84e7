package httpapi

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/wire"
)

// budget is a quantity that requests share, and never wait for.
type budget struct{ free atomic.Int64 }

func (b *budget) take(n int64) bool {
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

func (b *budget) give(n int64) { b.free.Add(n) }

// readBody reads the whole body before anything acts on it, so that an upload
// that is cut short stores nothing and a slow one holds up nobody.
func (x *exchange) readBody() error {
	declared := x.r.ContentLength
	switch encoding := x.r.Header.Get("Content-Encoding"); {
	case declared == 0:
		return nil
	case declared > api.MaxRequestBytes:
		return errBodyTooLarge()
	case encoding != "" && !strings.EqualFold(encoding, "identity"):
		return wire.Invalid("Content-Encoding", "%.40q is not supported; send the body uncompressed", encoding)
	case declared < 0:
		declared = api.MaxRequestBytes
	}
	control, began := http.NewResponseController(x.w), time.Now()
	for {
		if len(x.body) == cap(x.body) && !x.growBody(declared) {
			return api.ErrOverloaded.Errorf("this node is holding as many large requests as it can; try again in a moment")
		}
		_ = control.SetReadDeadline(time.Now().Add(min(bodyIdleTimeout, bodyTimeout-time.Since(began))))
		n, err := x.r.Body.Read(x.body[len(x.body):cap(x.body)])
		x.body = x.body[:len(x.body)+n]
		switch {
		case int64(len(x.body)) > declared:
			return errBodyTooLarge()
		case errors.Is(err, io.EOF):
			_ = control.SetReadDeadline(time.Time{}) // Left in place, it would end a long poll.
			return nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return api.ErrUnavailable.Errorf("the body came too slowly: it may pause for %v, and take %v in all", bodyIdleTimeout, bodyTimeout)
		case err != nil:
			return wire.Invalid("body", "it was cut short after %d bytes: %v", len(x.body), err)
		}
	}
}

// growBody follows what has arrived, and not what was declared. The byte beyond
// declared shows a body that is too long.
func (x *exchange) growBody(declared int64) bool {
	size := min(max(freeBodyBytes, 4*int64(len(x.body))), declared+1)
	if more := size - freeBodyBytes - x.charged; more > 0 {
		if !x.bodies.take(more) {
			return false
		}
		x.charged += more
	}
	x.body = append(make([]byte, 0, size), x.body...)
	return true
}

func errBodyTooLarge() error {
	return &api.Error{
		Code: api.ErrTooLarge, Field: "body", Limit: api.MaxRequestBytes,
		Detail: fmt.Sprintf("body: it is over the limit of %d bytes; send the records in several requests", api.MaxRequestBytes),
	}
}
