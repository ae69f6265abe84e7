package exit

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/logd/logd/api"
)

func TestEachKindOfErrorHasItsStatus(t *testing.T) {
	for _, c := range []struct {
		err  error
		want int
	}{
		{errors.New("other"), 1},
		{api.ErrWrongState.Errorf("refused"), 1},
		{Usage(api.ErrTopicNotFound.Errorf("mistyped")), 2},
		{ErrNoServer, 3},
		{api.ErrUnavailable.Errorf("no leader"), 3},
		{api.ErrKeyNotFound.Errorf("no key"), 4},
		{api.ErrForbidden.Errorf("no right"), 5},
		{api.ErrUnauthenticated.Errorf("no token"), 5},
		{api.ErrOutcomeUnknown.Errorf("no reply"), 6},
		{Interrupted(api.ErrOutcomeUnknown), 6},
		{Interrupted(context.Canceled), 130},
	} {
		if got := Status(fmt.Errorf("wrapped: %w", c.err)); got != c.want || !strings.Contains(Help, fmt.Sprintf("\n  %d ", got)) {
			t.Errorf("%v: got status %d, want %d and its line in the help", c.err, got, c.want)
		}
	}
}

func TestAReportedErrorIsEscaped(t *testing.T) {
	var stderr strings.Builder
	Report(&stderr, errors.New("é\xff\x1b[2J\u009b2J\u202e"))
	if want := `logd: é\xff\x1b[2J\u009b2J\u202e` + "\n"; stderr.String() != want {
		t.Errorf("got %q, want %q", &stderr, want)
	}
}
