package engine

import (
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/log"
)

// A reader needs one page's cursor to ask for the next, so the node would be idle while a
// page is in transit. It uses that time to decompress the next page's chunks. One
// goroutine does this for all readers, since with many readers there is no idle time to
// use.

// readAhead queues a range for decompression, or drops it if one is queued already. The
// range may be nil.
func (e *Engine) readAhead(s *log.ReadAhead) {
	if s == nil {
		return
	}
	select {
	case e.readAheads <- *s:
	default:
	}
}

func (e *Engine) runReadAhead() {
	for {
		select {
		case s := <-e.readAheads:
			_ = e.view(func(v *fsm.View) error {
				v.Preload(s)
				return nil
			})
		case <-e.running.Done():
			return
		}
	}
}
