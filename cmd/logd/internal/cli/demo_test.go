package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/logd/logd/cmd/logd/internal/demo"
)

func TestTheDemosTableIsShortAndSafeAndADifferenceFails(t *testing.T) {
	totals := []demo.Total{{Key: "\x1b[2J" + strings.Repeat("ü", 500), Count: 1235, Expected: 1234}}
	for i := range 2000 {
		totals = append(totals, demo.Total{Key: fmt.Sprint(i), Count: 2, Expected: 2, Matches: true})
	}
	var out strings.Builder
	cmd := demoCommand()
	cmd.SetOut(&out)
	err := showTotals(cmd, "id", totals)
	text := strings.Join(strings.Fields(out.String()), " ")
	if err == nil || !strings.Contains(err.Error(), "1 of 2,001 keys") || out.Len() > 1500 || strings.ContainsAny(text, "\x1b") ||
		!strings.Contains(text, "1,235 1,234 DIFFERS") || !strings.HasSuffix(text, "(1,991 more) 3,982 3,982") {
		t.Errorf("got %v after\n%s", err, out.String())
	}
}
