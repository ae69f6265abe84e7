package httpwire

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
)

func respond(w http.ResponseWriter, status int, mediaType string, body []byte) {
	w.Header().Set("Content-Type", mediaType)
	w.WriteHeader(status)
	_, _ = w.Write(body)
}

func write(ctx context.Context, b wire.Backend) error {
	var batch encoded.Batch
	batch.Add(&api.Commit{IdempotencyKey: "k", Records: []api.Draft{{Topic: "t"}}})
	_, err := wire.Commit.Call(ctx, b, &batch)
	return err
}

func read(ctx context.Context, b wire.Backend) error {
	_, err := wire.ListTopics.Call(ctx, b, &wire.Empty{})
	return err
}

func TestAReplyThatIsNotLogdsLeavesAWriteUnknown(t *testing.T) {
	reply := func(status int, mediaType, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/elsewhere")
			respond(w, status, mediaType, []byte(body))
		}
	}
	for name, handler := range map[string]http.HandlerFunc{
		"gateway":         reply(503, "text/html", "<h1>down</h1>"),
		"foreign problem": reply(400, ProblemType, `{"code":"E17"}`),
		"foreign success": reply(200, JSONType, `{}`),
		"redirect":        reply(301, "text/plain", ""),
		"short frame":     reply(200, BinaryType, "\x01\x09{}"),
		"bad frame":       reply(200, BinaryType, "\x01\x02[]"),
		"hang-up":         func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		t.Run(name, func(t *testing.T) {
			var writes atomic.Int32
			s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				if r.URL.Path == wire.Ready.Path {
					respond(w, 200, BinaryType, frameOf(&wire.Empty{}))
					return
				}
				if r.URL.Path != wire.ListTopics.Path {
					writes.Add(1)
				}
				handler(w, r)
			}))
			defer s.Close()
			b := NewRemote(s.URL, s.Client(), "")
			// net/http replays only on a connection that it has used before.
			if _, err := wire.Ready.Call(t.Context(), b, &wire.Empty{}); err != nil {
				t.Fatal(err)
			}
			if err := write(t.Context(), b); api.CodeOf(err) != api.ErrOutcomeUnknown || writes.Load() != 1 {
				t.Errorf("write: %v, after %d requests", err, writes.Load())
			}
			if err := read(t.Context(), b); api.CodeOf(err) != api.ErrUnavailable {
				t.Errorf("read: %v", err)
			}
		})
	}
}

func TestACodeOfALaterVersionIsARefusal(t *testing.T) {
	const code api.Code = "over_quota"
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set(CodeHeader, string(code))
		respond(w, 403, ProblemType, AppendProblem(nil, 403, code.Errorf("the topic is over its quota")))
	}))
	defer s.Close()
	b := NewRemote(s.URL, s.Client(), "")
	for _, err := range []error{write(t.Context(), b), read(t.Context(), b)} {
		if refusal, ok := errors.AsType[*api.Error](err); !ok || refusal.Code != code || !errors.Is(err, wire.ErrNewerCode) {
			t.Errorf("got %v", err)
		}
	}
}

func TestAStartingPointOfALaterVersionDoesNotFailAReply(t *testing.T) {
	for text, want := range map[string]api.Start{`"midway"`: {Kind: `"midway"`}, `{"ago":"1h"}`: {Kind: `{"ago":"1h"}`}, `{"from":7}`: api.From(7)} {
		var got struct {
			Start api.Start `json:"start"`
			After int       `json:"after"`
		}
		err := decodeFrame(encoded.AppendBytes([]byte{frameVersion}, `{"start":`+text+`,"after":1}`), &got)
		if err != nil || got.Start != want || got.After != 1 {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
}

func TestAWriteThatWasNeverSentIsUnavailable(t *testing.T) {
	s := httptest.NewServer(http.NotFoundHandler())
	b := NewRemote(s.URL, s.Client(), "")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := write(ctx, b); api.CodeOf(err) != api.ErrUnavailable || !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: %v", err)
	}
	s.Close()
	if err := write(t.Context(), b); api.CodeOf(err) != api.ErrUnavailable {
		t.Errorf("no server: %v", err)
	}
}

func TestAKeyThatJSONWouldChangeIsRefusedBeforeItIsSent(t *testing.T) {
	for _, keys := range [][]string{{"\xff"}, {"a", "\xff"}} {
		_, _, _, err := encodeRequest(wire.Lookup.Op, &wire.LookupRequest{Topic: "t", Keys: keys})
		if e, ok := errors.AsType[*api.Error](err); !ok || e.Field != "keys" {
			t.Errorf("got %v", err)
		}
	}
	fail := &wire.FailRequest{ConsumerKey: api.ConsumerKey{Type: api.Route, Name: "r"}, Error: "\xff"}
	if _, _, _, err := encodeRequest(wire.Fail.Op, fail); err != nil {
		t.Errorf("a handler's error: %v", err)
	}
}
