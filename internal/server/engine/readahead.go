package engine

import (
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/log"
)

// A reader needs a page's cursor to ask for the next, so the node would idle while each
// page is on its way. It decompresses the next one's chunks meanwhile. One goroutine does
// that for all readers, since with many of them the node has no idle time to use.

// readAhead never waits. S may be nil.
func (e *Engine) readAhead(s *log.ReadAhead) {
	if s == nil {
		return
	}
	select {
	case e.ahead <- *s:
	default:
	}
}

func (e *Engine) runReadAhead() {
	for {
		select {
		case s := <-e.ahead:
			_ = e.view(func(v *fsm.View) error {
				v.Preload(s)
				return nil
			})
		case <-e.running.Done():
			return
		}
	}
}
