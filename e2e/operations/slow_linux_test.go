package operations

import (
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/proctest"
)

func TestRequestsThatNeverEndOrAreHugeAreCutOff(t *testing.T) {
	c := startCluster(t, proctest.Config{Nodes: 1})
	const start = "POST /v1/commit HTTP/1.1\r\nHost: localhost\r\n"
	answers := map[net.Conn]string{}
	for request, answer := range map[string]string{
		"":          "",
		start + "X": "",
		start + "X: " + strings.Repeat("x", 300<<10): "HTTP/1.1 431",
		start + "Content-Length: 1000000000\r\n\r\n": "HTTP/1.1 413",
	} {
		conn := testkit.Must(net.Dial("tcp", c.Nodes[0].Addr))
		defer conn.Close()
		testkit.Check(t, conn.SetDeadline(time.Now().Add(2*time.Minute)))
		testkit.Must(io.WriteString(conn, request))
		answers[conn] = answer
	}
	appendNoise(t, c.Client, "t", 1, 10)
	for conn, want := range answers {
		if got, err := io.ReadAll(conn); errors.Is(err, os.ErrDeadlineExceeded) || !strings.HasPrefix(string(got), want) {
			t.Errorf("want %q and a hang-up, got %q, %v", want, got, err)
		}
	}
}
