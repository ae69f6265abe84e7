// Package testkit holds the helpers that the tests of every package share.
package testkit

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/logd/logd/api"
)

// Must returns v, and panics if err is not nil.
func Must[T any](v T, err error) T {
	MustSucceed(err)
	return v
}

// MustSucceed panics if err is not nil. It is for code that has no test at hand.
func MustSucceed(err error) {
	if err != nil {
		panic(err)
	}
}

// Check ends the test if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WantCode ends the test unless err is an *api.Error with that code.
func WantCode(t testing.TB, err error, code api.Code) {
	t.Helper()
	if !errors.Is(err, code) {
		t.Fatalf("got %v, want the code %s", err, code)
	}
}

// WantText ends the test unless got, when printed, contains every part.
func WantText(t testing.TB, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if text := fmt.Sprint(got); !strings.Contains(text, part) {
			t.Fatalf("%q does not contain %q", text, part)
		}
	}
}
