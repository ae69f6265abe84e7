package command

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/testkit"
)

func TestTheUseLineSetsTheNumberOfArguments(t *testing.T) {
	for use, want := range map[string][]int{
		"list":                      {0},
		"show TOPIC":                {1},
		"get TOPIC [KEY]":           {1, 2},
		"demo [FILE]":               {0, 1},
		"restore FILE --data DIR":   {1},
		"purge QUEUE [POSITION...]": {1, 2, 3},
		"create NAME[=HOST,...]...": {1, 2, 3},
	} {
		cmd := &cobra.Command{Use: use}
		Finish(cmd)
		for n := range 4 {
			if err := cmd.ValidateArgs(slices.Repeat([]string{"x"}, n)); (err == nil) != slices.Contains(want, n) {
				t.Errorf("%s with %d arguments: got %v", use, n, err)
			}
		}
	}
}

func TestAVariableSetsOnlyFlagsThatMayReadIt(t *testing.T) {
	cmd := new(cobra.Command)
	for _, name := range []string{"two-words", "typed", "destructive", "start", "after"} {
		cmd.Flags().String(name, "default", "")
		t.Setenv("LOGD_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_")), "variable")
	}
	TypedOnly(cmd, "destructive")
	cmd.MarkFlagsMutuallyExclusive("start", "after")
	testkit.Check(t, cmd.ParseFlags([]string{"--typed=flag", "--after=flag"}))
	testkit.Check(t, ReadEnvironment(cmd.Flags()))
	for name, want := range map[string]string{"two-words": "variable", "typed": "flag", "destructive": "default", "start": "default", "after": "flag"} {
		if got := cmd.Flag(name).Value.String(); got != want || FromVariable(cmd, name) != (want == "variable") {
			t.Errorf("--%s is %q, want %q", name, got, want)
		}
	}
}

func TestParseBytes(t *testing.T) {
	for text, want := range map[string]int64{"0": 0, "500MB": 500e6, "1.5GiB": 3 << 29, "1,5GB": -1, "-1": -1, "9EiB": -1, "": -1} {
		if got, err := ParseBytes(text); (err != nil) != (want < 0) || err == nil && got != want {
			t.Errorf("%q: got %d, %v", text, got, err)
		}
	}
}

func TestParseStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for text, want := range map[string]api.Start{
			"earliest":                   {Kind: api.StartEarliest},
			"after:0":                    {Kind: api.StartAfter},
			"from:7":                     {Kind: api.StartFrom, Position: 7},
			"since:2026-01-05T10:00:00Z": {Kind: api.StartSince, Time: time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC)},
			"since:2d":                   {Kind: api.StartSince, Time: time.Now().Add(-48 * time.Hour)},
		} {
			if got, err := ParseStart(text); err != nil || got.Kind != want.Kind || got.Position != want.Position || !got.Time.Equal(want.Time) {
				t.Errorf("%q: got %v, %v", text, got, err)
			}
		}
	})
	for _, text := range []string{"", "after", "latest:1", "after:-1", "since:noon"} {
		if got, err := ParseStart(text); err == nil {
			t.Errorf("%q: got %v", text, got)
		}
	}
}
