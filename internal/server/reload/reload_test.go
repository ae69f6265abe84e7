package reload

import (
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/logd/logd/internal/testkit"
)

func parseNumber(contents ...[]byte) (*int, error) {
	n, err := strconv.Atoi(string(contents[0]))
	return &n, err
}

func TestAValueFollowsItsFileAndSurvivesABadOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		logger, path := slog.New(slog.NewTextHandler(&log, nil)), filepath.Join(t.TempDir(), "number")
		write := func(text string) { testkit.Check(t, os.WriteFile(path, []byte(text), 0o600)) }
		write("one")
		_, err := New(logger, parseNumber, path)
		testkit.WantText(t, err, path, "invalid syntax")
		write("1")
		v := testkit.Must(New(logger, parseNumber, path))

		for _, step := range []struct {
			text  string
			after time.Duration
			want  int
			logs  string
		}{
			{"2", interval / 2, 1, ""},
			{"2", interval / 2, 2, "reloaded"},
			{"2", interval, 2, ""},
			{"bad", interval, 2, "cannot reload"},
			{"bad", interval, 2, ""}, // A problem is logged once.
			{"3", interval, 3, "reloaded"},
			{"bad", interval, 3, "cannot reload"},
		} {
			log.Reset()
			write(step.text)
			time.Sleep(step.after) // This only advances the bubble's clock.
			if got := *v.Get(); got != step.want || !strings.Contains(log.String(), step.logs) || step.logs == "" && log.Len() > 0 {
				t.Fatalf("%+v gave %d, and logged %q", step, got, &log)
			}
		}
	})
}
