package exit_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/cmd/logd/internal/cli"
	"github.com/logd/logd/cmd/logd/internal/cli/clitest"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
)

func TestExitStatuses(t *testing.T) {
	t.Parallel()
	s := &clitest.Session{T: t, Addr: clitest.DeadAddr(t)}
	s.Expect(exit.StatusUnavailable, "consumer list --watch", "Start one with `logd serve`")
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	if err := cli.Run(ctx, s.Args("topic list"), nil, io.Discard, io.Discard); exit.Status(err) != 130 {
		t.Errorf("got %v", err)
	}
	for code, want := range map[api.Code]int{
		api.ErrWrongState: 1, api.ErrUnavailable: 3, api.ErrKeyNotFound: 4, api.ErrForbidden: 5, api.ErrUnauthenticated: 5, api.ErrOutcomeUnknown: 6,
	} {
		var said strings.Builder
		if got := exit.Report(&said, fmt.Errorf("wrapped: %w", code.Errorf("é\xff%s", clitest.ControlCharacters))); got != want || !strings.HasSuffix(said.String(), `é\xff\x1b[2J\u009b2J\u202e`+"\n") {
			t.Errorf("%s: got %d, %q", code, got, &said)
		}
	}
	if got := exit.Status(exit.Interrupted(api.ErrOutcomeUnknown)); got != 6 {
		t.Errorf("an interrupt hid an unknown outcome: got %d", got)
	}
}
