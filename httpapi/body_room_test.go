package httpapi

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/testkit"
)

const largeBodyBytes = maxMediumBodyBytes + 1

// receive reads a body as the server does, and then gives its room back.
func (s *server) receive(body []byte, changes ...func(*http.Request)) error {
	r := httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(body))
	for _, change := range changes {
		change(r)
	}
	x := s.newExchange(nil, httptest.NewRecorder(), r)
	defer x.releaseBody()
	return x.readBody()
}

func TestEachSizeOfBodyHasRoomOfItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, began := New(nil, Config{}).(*server), time.Now()
		s.largeBodies.TryAcquire(maxBodiesBytes)
		testkit.Check(t, s.receive(make([]byte, api.MaxValueBytes)))
		s.mediumBodies.TryAcquire(maxBodiesBytes)
		testkit.Check(t, s.receive(make([]byte, freeBodyBytes-1)))
		testkit.WantCode(t, s.receive(make([]byte, largeBodyBytes), func(r *http.Request) { r.ProtoMajor = 2 }), api.ErrOverloaded)
		if waited := time.Since(began); waited != 0 {
			t.Errorf("they waited for %v", waited)
		}
	})
}

func TestALargeBodyWaitsForRoomButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, began := New(nil, Config{}).(*server), time.Now()
		s.largeBodies.TryAcquire(maxBodiesBytes)
		testkit.WantCode(t, s.receive(make([]byte, largeBodyBytes)), api.ErrOverloaded)
		time.AfterFunc(time.Second, func() { s.largeBodies.Release(maxBodiesBytes) })
		testkit.Check(t, s.receive(make([]byte, largeBodyBytes)))
		if waited := time.Since(began); waited != bodyRoomWait+time.Second {
			t.Errorf("they waited for %v", waited)
		}
	})
}

func TestABodyOfUnknownLengthIsChargedAsItGrows(t *testing.T) {
	body := make([]byte, api.MaxRequestBytes)
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	testkit.Must(w.Write(body))
	testkit.Check(t, w.Close())
	chunked := func(r *http.Request) { r.ContentLength = -1 }
	gzipped := func(r *http.Request) { r.Header.Set(encodingHeader, "gzip") }

	s := New(nil, Config{}).(*server)
	testkit.Check(t, s.receive(body, chunked))
	testkit.Check(t, s.receive(zipped.Bytes(), gzipped))
	const room = api.MaxRequestBytes / 2
	s.largeBodies.TryAcquire(maxBodiesBytes - room)
	testkit.WantCode(t, s.receive(body, chunked), api.ErrOverloaded)
	testkit.WantCode(t, s.receive(zipped.Bytes(), gzipped), api.ErrOverloaded)
	if !s.mediumBodies.TryAcquire(maxBodiesBytes) || !s.largeBodies.TryAcquire(room) {
		t.Error("some room was not given back")
	}
}

func TestStalledUploadsKeepOnlyTheRoomThatTheyUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, body := New(nil, Config{}).(*server), make([]byte, api.MaxRequestBytes)
		const sent, uploads = 2 * freeBodyBytes, maxBodiesBytes/api.MaxRequestBytes - 1
		results := make(chan error)
		var senders []*io.PipeWriter
		for range uploads {
			in, out := io.Pipe()
			defer out.Close()
			go func() { results <- s.receive(body, func(r *http.Request) { r.Body = in }) }()
			testkit.Must(out.Write(body[:sent]))
			senders = append(senders, out)
		}
		if err := s.receive(body); err != nil {
			t.Errorf("an upload beside the stalled ones: %v", err)
		}

		// The first is cut short, and the others go on.
		senders[0].CloseWithError(io.ErrUnexpectedEOF)
		testkit.WantCode(t, <-results, api.ErrInvalid)
		for _, out := range senders[1:] {
			testkit.Must(out.Write(body[sent:]))
			testkit.Check(t, out.Close())
			testkit.Check(t, <-results)
		}
		cut := func(r *http.Request) {
			r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body[:sent]), iotest.ErrReader(io.ErrUnexpectedEOF)))
		}
		testkit.WantCode(t, s.receive(body, cut), api.ErrInvalid)
		if !s.mediumBodies.TryAcquire(maxBodiesBytes) || !s.largeBodies.TryAcquire(maxBodiesBytes) {
			t.Error("some room was not given back")
		}
	})
}
