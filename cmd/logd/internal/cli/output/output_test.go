package output

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd/internal/testkit"
)

func TestACellWithControlCharactersIsQuoted(t *testing.T) {
	var b strings.Builder
	if Row(&b, "Zürich", "", "a\tb", "\x1b[2J", "\xff", 7); b.String() != "Zürich\t-\t\"a\\tb\"\t\"\\x1b[2J\"\t\"\\xff\"\t7\n" {
		t.Errorf("got %q", b.String())
	}
}

func TestJSONForATerminalEscapesMoreAndMeansTheSame(t *testing.T) {
	const text = "é \u009b2J \u202e \U000e0001"
	line := testkit.Must(AppendJSONLine(nil, text, true))
	var back string
	testkit.Check(t, json.Unmarshal(line, &back))
	if want := `"é \u009b2J \u202e \udb40\udc01"` + "\n"; string(line) != want || back != text {
		t.Errorf("got %s, which means %q", line, back)
	}
}

func TestFormats(t *testing.T) {
	for _, c := range [][2]string{
		{Bytes(0), "0 B"}, {Bytes(1023), "1023 B"}, {Bytes(3 << 29), "1.5 GiB"},
		{Count(1, "record"), "1 record"}, {Count(0, "record"), "0 records"},
		{Truncate("üüüüü", 5), "üüüüü"}, {Truncate("üüüüüü", 5), "üü..."},
		{CellText((*int64)(nil)), ""}, {CellText(new(1500 * time.Millisecond)), "1s"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
