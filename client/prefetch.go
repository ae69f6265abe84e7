package client

import (
	"context"

	"github.com/logd/logd/internal/protocol/wire"
)

// prefetch is the request for a scan's next page, made while the reader is still
// working on the current one.
type prefetch struct {
	cancel context.CancelFunc
	done   chan struct{}
	// The rest is set once done is closed.
	scan scan
	page *wire.Page
	err  error
}

// readAhead requests the page after this one, once the scan is long enough that the reader
// probably wants it. The caller must defer s.stop.
func (s *scan) readAhead(ctx context.Context, page *wire.Page) {
	if page.CaughtUp || s.req.Limit < aheadPageRecords || 0 <= s.left && s.left <= page.Records.Len() {
		return
	}
	p := &prefetch{done: make(chan struct{}), scan: *s}
	p.scan.left -= page.Records.Len()
	ctx, p.cancel = context.WithCancel(ctx)
	s.ahead = p
	go func() {
		defer close(p.done)
		p.page, p.err = p.scan.next(ctx)
	}()
}

// takeAhead returns the outcome of the prefetch, if there is one. If it failed
// before this call, the error is dropped and the page is read again: the cause may be gone.
func (s *scan) takeAhead(ctx context.Context) (_ *wire.Page, ok bool, _ error) {
	p := s.ahead
	if p == nil {
		return nil, false, nil
	}
	defer s.stop()
	select {
	case <-p.done:
		if p.err != nil || ctx.Err() != nil {
			return nil, false, nil
		}
	default:
		<-p.done
	}
	s.req = p.scan.req
	return p.page, true, p.err
}

// stop ends the prefetch, if there is one.
func (s *scan) stop() {
	if s != nil && s.ahead != nil {
		s.ahead.cancel()
		<-s.ahead.done
		s.ahead = nil
	}
}
