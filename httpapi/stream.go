package httpapi

import (
	"net/http"
	"sync"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/httpapi/internal/httpops"
	"github.com/logd/logd/internal/protocol/httpwire"
	"github.com/logd/logd/internal/protocol/reads"
	"github.com/logd/logd/internal/protocol/wire"
)

// stream turns pages into events. An event's data is one JSON object on one line. A server-sent
// event has its name and cursor in the lines above that. NDJSON has them in two more fields,
// "event" and "cursor".
type stream struct {
	*exchange
	ndjson bool
	limit  int
	idle   time.Duration

	// buf holds the events that are not yet written. An idle stream has none.
	buf             *[]byte
	sent            int
	flushed         time.Time
	caughtUp, ended bool
}

var streamBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (s *stream) started() bool { return !s.flushed.IsZero() }

func (s *stream) page(p *wire.Page) error {
	at, err := reads.ParseCursor(p.Cursor)
	if err != nil {
		return err
	}
	if skip := p.Skipped; skip != nil {
		at.Position = skip.To
		s.event("skipped", at.String(), appendJSON(skip))
	}
	for r := range p.Records.All() {
		at.Position = r.Position
		s.event("record", at.String(), func(dst []byte) []byte { return httpwire.AppendRecord(dst, r) })
		if s.sent++; s.sent == s.limit {
			s.ended = true
			s.mark("end", at.String(), r.Position, p.Head)
			return nil
		}
	}
	switch {
	case p.Ended:
		s.ended = true
		s.mark("end", p.Cursor, p.Next, p.Head)
	case p.CaughtUp && !s.caughtUp:
		s.caughtUp = true
		s.mark("caught-up", p.Cursor, p.Next, p.Head)
	case s.buf == nil && time.Since(s.flushed) > s.idle/2:
		s.mark("progress", p.Cursor, p.Next, p.Head)
	}
	return nil
}

// mark adds an event that says how far the stream has come.
func (s *stream) mark(name, cursor string, next, head api.Position) {
	s.event(name, cursor, appendJSON(&httpops.Mark{Next: next, Head: head}))
}

// appendJSON returns a function that appends v, which must be a struct of numbers.
func appendJSON(v any) func([]byte) []byte {
	text, _ := httpwire.Marshal(v)
	return func(dst []byte) []byte { return append(dst, text...) }
}

// fail adds an error as the last event. It has no cursor, so the reader keeps its position.
func (s *stream) fail(refusal *api.Error) {
	s.ended = true
	s.event("error", "", func(dst []byte) []byte {
		return httpwire.AppendProblem(dst, httpwire.Status(refusal.Code), refusal)
	})
}

func (s *stream) event(name, cursor string, appendData func([]byte) []byte) {
	if s.buf == nil {
		s.buf = streamBuffers.Get().(*[]byte)
	}
	b := *s.buf
	if s.ndjson {
		b = append(append(b, `{"event":"`...), name...)
		if cursor != "" {
			b = append(append(b, `","cursor":"`...), cursor...)
		}
		b = append(b, '"')
		brace := len(b)
		b = appendData(b)
		b[brace] = ','
	} else {
		b = append(append(b, "event: "...), name...)
		if cursor != "" {
			b = append(append(b, "\nid: "...), cursor...)
		}
		b = append(appendData(append(b, "\ndata: "...)), '\n')
	}
	*s.buf = append(b, '\n')
}

// flush sends the buffered events, and reports whether the reader is still connected.
func (s *stream) flush() bool {
	if s.buf == nil {
		return true
	}
	if !s.started() {
		s.w.Header().Set("Content-Type", sseType)
		if s.ndjson {
			s.w.Header().Set("Content-Type", ndjsonType)
		}
		s.w.Header().Set("X-Accel-Buffering", "no") // Otherwise nginx buffers the events.
	}
	s.startWriting()
	_, err := s.w.Write(*s.buf)
	*s.buf = (*s.buf)[:0]
	streamBuffers.Put(s.buf)
	s.buf, s.flushed = nil, time.Now()
	return err == nil && http.NewResponseController(s.w).Flush() == nil
}
