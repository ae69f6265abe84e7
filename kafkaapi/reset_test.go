package kafkaapi_test

import (
	"errors"
	"io"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd/internal/testkit"
)

func TestAStoppingNodeResetsOnlyTheConnectionsThatItHasNotServed(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	fresh, served := dial(t, n.KafkaAddr()), dial(t, n.KafkaAddr())
	ask[*kmsg.ApiVersionsResponse](fresh, &kmsg.ApiVersionsRequest{})
	served.metadataOf(8, false)
	testkit.Check(t, n.Close())
	for c, wantEOF := range map[*rawConn]bool{fresh: false, served: true} {
		if _, err := c.Read(make([]byte, 1)); err == nil || errors.Is(err, io.EOF) != wantEOF {
			t.Errorf("got %v, want an orderly end: %v", err, wantEOF)
		}
	}
}
