package jsonform

import (
	"strings"
	"testing"
	"time"
)

func TestTimes(t *testing.T) {
	for text, want := range map[string]string{
		"2026-01-05T10:00:00.123Z":  "2026-01-05T10:00:00.123Z",
		"2026-01-05T11:00:00+01:00": "2026-01-05T10:00:00Z",
		"2026-01-05T11:00:00 01:00": "2026-01-05T10:00:00Z",
		"0":                         "1970-01-01T00:00:00Z",
		"1767607200.5":              "2026-01-05T10:00:00.5Z",
		"1767607200123ms":           "2026-01-05T10:00:00.123Z",
		"1767607200123":             `write "1767607200123ms"`,
		"1767607200123456789":       "beyond the year 9999",
		"-1":                        "is negative",
		"-1ms":                      "is negative",
		"9999-12-31T23:00:00-02:00": "from 1 to 9999",
		"yesterday":                 "is not a time",
		"":                          "is not a time",
	} {
		at, err := ParseTime(text)
		got := at.Format(time.RFC3339Nano)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestDurations(t *testing.T) {
	for text, want := range map[string]string{
		"0": "0s", "500ms": "500ms", "60s": "1m", "90s": "1m30s", "1d": "24h", "168h": "7d", "1.5d": "36h", "1d10m": "24h10m",
	} {
		if d, err := ParseDuration(text); err != nil || FormatDuration(d) != want {
			t.Errorf("%q: got %s, %v; want %s", text, FormatDuration(d), err, want)
		}
	}
	for _, text := range []string{"", "5", "d", "-5s", "1d-1h", "1h1d", "1d1d", "999999d", "5 s", "-1d", "-.5s", "--yes"} {
		if d, err := ParseDuration(text); err == nil {
			t.Errorf("%q was taken as %v", text, d)
		}
	}
}
