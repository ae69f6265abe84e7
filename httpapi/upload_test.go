package httpapi

import (
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/testkit"
)

// connWriter gives an exchange control of a connection's deadline, as the HTTP server does.
type connWriter struct {
	http.ResponseWriter
	conn net.Conn
}

func (w connWriter) SetReadDeadline(t time.Time) error { return w.conn.SetReadDeadline(t) }

// startUploads fills the room for large bodies with uploads of the largest size, each of which has
// sent a quarter of its body.
func (s *server) startUploads() (senders []net.Conn, results chan error) {
	results = make(chan error, maxBodiesBytes/api.MaxRequestBytes-1)
	for range cap(results) {
		in, out := net.Pipe()
		r := httptest.NewRequest(http.MethodPost, "/", in)
		r.ContentLength = api.MaxRequestBytes
		go func() {
			x := s.newExchange(nil, connWriter{httptest.NewRecorder(), in}, r)
			defer x.releaseBody()
			results <- x.readBody()
		}()
		testkit.Must(out.Write(make([]byte, api.MaxRequestBytes/4+1)))
		senders = append(senders, out)
	}
	return senders, results
}

func TestStalledUploadsGiveWayToOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(nil, Config{}).(*server)
		senders, results := s.startUploads()
		testkit.Check(t, s.receive(make([]byte, api.MaxRequestBytes)))
		for range senders {
			testkit.WantCode(t, <-results, api.ErrOverloaded)
		}
		if synctest.Wait(); !s.largeBodies.TryAcquire(maxBodiesBytes) {
			t.Error("some room was not given back")
		}
	})
}

// A request in HTTP/2 cannot wait for room.
func TestStalledUploadsGiveWayToARetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, body, http2 := New(nil, Config{}).(*server), make([]byte, api.MaxRequestBytes), func(r *http.Request) { r.ProtoMajor = 2 }
		s.startUploads()
		testkit.WantCode(t, s.receive(body, http2), api.ErrOverloaded)
		time.Sleep(bodyRoomWait)
		testkit.Check(t, s.receive(body, http2))
	})
}

func TestAnUploadMayPauseWhileThereIsRoomAndBeSlowWhileThereIsNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(nil, Config{}).(*server)
		senders, results := s.startUploads()
		time.Sleep(bodyIdleTimeout - time.Second)
		for _, out := range senders {
			go func() {
				defer out.Close()
				for part := range slices.Chunk(make([]byte, api.MaxRequestBytes*3/4-1), 64<<10) {
					_, _ = out.Write(part) // The receiver reports any failure.
					time.Sleep(time.Second / 2)
				}
			}()
		}
		testkit.WantCode(t, s.receive(make([]byte, api.MaxRequestBytes)), api.ErrOverloaded)
		for range senders {
			testkit.Check(t, <-results)
		}
	})
}
