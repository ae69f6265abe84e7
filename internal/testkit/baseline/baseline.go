// Package baseline lets a test compare an interface with its committed listing.
//
// A listing has one fact on each line, written "subject: fact". Most facts offer
// something, so losing one breaks users. A fact that begins with "demands" asks
// something of users, so gaining one breaks them, unless its subject is new.
package baseline

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
)

// Compare sorts the differences between two listings. Each is its line, after
// "- " or "+ ".
func Compare(before, after []string) (breaking, compatible []string) {
	subjects := map[string]bool{}
	note := func(breaks bool, change string) {
		if breaks {
			breaking = append(breaking, change)
		} else {
			compatible = append(compatible, change)
		}
	}
	before, after = sorted(before), sorted(after)
	for _, line := range before {
		subject, demand := parse(line)
		subjects[subject] = true
		if _, kept := slices.BinarySearch(after, line); !kept {
			note(!demand, "- "+line)
		}
	}
	for _, line := range after {
		if _, known := slices.BinarySearch(before, line); !known {
			subject, demand := parse(line)
			note(demand && subjects[subject], "+ "+line)
		}
	}
	return breaking, compatible
}

func sorted(lines []string) []string { return slices.Compact(slices.Sorted(slices.Values(lines))) }

func parse(line string) (subject string, demand bool) {
	subject, fact, _ := strings.Cut(line, ": ")
	return subject, strings.HasPrefix(fact, "demands ")
}

// Check fails the test unless the file at path lists exactly these facts. Under
// "make baseline" it rewrites the file, but for a breaking change only with BREAK=1.
func Check(t testing.TB, path string, facts []string) {
	t.Helper()
	mode := os.Getenv("LOGD_TEST_BASELINE")
	text, err := os.ReadFile(path)
	if err != nil && (mode == "" || !errors.Is(err, fs.ErrNotExist)) {
		t.Fatal(err)
	}
	breaking, compatible := Compare(strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' }), facts)
	switch {
	case len(breaking) > 0 && mode != "break":
		t.Errorf("these changes to %s BREAK programs written against it:\n%s\nUndo them or, if they touch nothing released, run `make baseline BREAK=1`.",
			path, strings.Join(breaking, "\n"))
	case mode != "":
		if err := os.WriteFile(path, []byte(strings.Join(sorted(facts), "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
		return
	}
	if len(compatible) > 0 {
		t.Errorf("these changes to %s are compatible:\n%s\nRun `make baseline` to make them part of the promise.", path, strings.Join(compatible, "\n"))
	}
}
