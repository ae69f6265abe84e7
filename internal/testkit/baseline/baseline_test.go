package baseline_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/logd/logd/internal/testkit/baseline"
)

type recorder struct {
	testing.TB
	said string
}

func (r *recorder) Errorf(format string, args ...any) { r.said += fmt.Sprintf(format, args...) }

func TestOnlyAnExplicitBreakRewritesWhatWasPromised(t *testing.T) {
	const committed = "a: demands y\na: x\n"
	for _, c := range []struct {
		mode, facts, said string
		rewritten         bool
	}{
		{"", committed, "", false},
		{"", committed + "b: demands z\n", "compatible", false},
		{"", "a: x\n", "compatible", false},
		{"", "a: demands y\n", "BREAK", false},
		{"", committed + "a: demands z\n", "BREAK", false},
		{"add", committed + "b: z\n", "", true},
		{"add", "b: z\n", "BREAK", false},
		{"break", "b: z\n", "", true},
	} {
		t.Setenv("LOGD_TEST_BASELINE", c.mode)
		path := filepath.Join(t.TempDir(), "listing")
		if err := os.WriteFile(path, []byte(committed), 0o644); err != nil {
			t.Fatal(err)
		}
		r := &recorder{TB: t}
		baseline.Check(r, path, strings.Split(strings.TrimSpace(c.facts), "\n"))
		want := committed
		if c.rewritten {
			want = c.facts
		}
		text, err := os.ReadFile(path)
		if err != nil || string(text) != want || !strings.Contains(r.said, c.said) || (r.said == "") != (c.said == "") {
			t.Errorf("%+v: it said %q, and left %q, %v", c, r.said, text, err)
		}
	}
}
