package plain

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

// The Accept headers that choose a stream's framing.
const (
	SSE    = "Accept: text/event-stream"
	NDJSON = "Accept: application/x-ndjson"
)

// Event is one event of a stream, in either framing.
type Event struct {
	Name   string `json:"event"`
	Cursor string
	Record
	Next, From, To uint64
	Code           string
}

// Stream is an open follow or subscription.
type Stream struct {
	t      testing.TB
	body   io.Closer
	lines  *bufio.Reader
	ndjson bool
}

// Open starts a stream, which lasts until it is closed or the test ends. Like
// [API.Insist], it outlasts an election.
func (a *API) Open(path string, headers ...string) *Stream {
	a.t.Helper()
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		resp, err := a.Send(a.t.Context(), "GET "+path, nil, headers...)
		if err != nil {
			a.t.Fatal(err)
		}
		retry := resp.StatusCode == http.StatusServiceUnavailable || resp.StatusCode == http.StatusOK && resp.Header.Get("Retry-After") != ""
		if resp.StatusCode == http.StatusOK && !retry {
			return NewStream(a.t, resp, resp.Body)
		}
		body, _ := io.ReadAll(resp.Body)
		_ = resp.Body.Close()
		if !retry || time.Since(began) > patience {
			a.t.Fatalf("GET %s: %d %s", path, resp.StatusCode, body)
		}
	}
}

// NewStream reads the events of resp from r, which may pass on only part of it.
func NewStream(t testing.TB, resp *http.Response, r io.Reader) *Stream {
	return &Stream{t: t, body: resp.Body, lines: bufio.NewReader(r), ndjson: resp.Header.Get("Content-Type") == "application/x-ndjson"}
}

// Close hangs up.
func (s *Stream) Close() { _ = s.body.Close() }

// Read returns the next event. Like a browser, it drops one that is cut short.
func (s *Stream) Read() (e Event, _ error) {
	for {
		line, err := s.lines.ReadString('\n')
		if err != nil {
			return Event{}, err
		}
		if strings.Contains(line, "\r") {
			return Event{}, fmt.Errorf("a carriage return breaks the line %q", line)
		}
		if s.ndjson {
			err = json.Unmarshal([]byte(line), &e)
			return e, err
		}
		switch field, text, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": "); field {
		case "":
			return e, nil
		case "event":
			e.Name = text
		case "id":
			e.Cursor = text
		case "data":
			err = json.Unmarshal([]byte(text), &e)
		default:
			err = fmt.Errorf("%q is not a field of an event", line)
		}
		if err != nil {
			return Event{}, err
		}
	}
}

// Want returns the next event, which must have this name. It passes over progress.
func (s *Stream) Want(name string) Event {
	s.t.Helper()
	for {
		e, err := s.Read()
		switch {
		case err == nil && e.Name == name:
			return e
		case err != nil || e.Name != "progress":
			s.t.Fatalf("want a %s event, got %+v, %v", name, e, err)
		}
	}
}

// WantEOF fails the test unless the server has ended the stream.
func (s *Stream) WantEOF() {
	s.t.Helper()
	if e, err := s.Read(); err != io.EOF { //nolint:errorlint // A wrapped EOF is no clean end.
		s.t.Fatalf("want the end of the stream, got %+v, %v", e, err)
	}
}
