package output

import (
	"strings"
	"testing"
)

func TestACellCannotSteerTheTerminal(t *testing.T) {
	var b strings.Builder
	if Row(&b, "Zürich", "", "a\tb", "\x1b[2J", "\xff", 7); b.String() != "Zürich\t-\t\"a\\tb\"\t\"\\x1b[2J\"\t\"\\xff\"\t7\n" {
		t.Errorf("got %q", b.String())
	}
}
