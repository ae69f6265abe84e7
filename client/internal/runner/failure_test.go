package runner

import (
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/testkit"
)

var errBoom = errors.New("boom")

func TestClassifyReadsMarksAndCodes(t *testing.T) {
	for name, test := range map[string]struct {
		err  error
		want Classification
	}{
		"plain":           {errBoom, Classification{}},
		"wrapped mark":    {fmt.Errorf("send: %w", &Transient{errBoom}), Classification{Transient: true}},
		"halting":         {&Halting{errBoom}, Classification{Transient: true, Halt: true}},
		"two marks":       {&Transient{&Delayed{errBoom, time.Hour}}, Classification{Transient: true, Delay: new(time.Hour)}},
		"negative delay":  {&Delayed{errBoom, -time.Hour}, Classification{Delay: new(time.Duration)}},
		"unavailable":     {api.ErrUnavailable.Errorf("no leader"), Classification{Transient: true}},
		"missing right":   {api.ErrForbidden.Errorf("no right"), Classification{Transient: true}},
		"another's table": {&api.Error{Code: api.ErrForbidden, Topic: "rows"}, Classification{}},
	} {
		test.want.Text = test.err.Error()
		for _, err := range []error{test.err, &HandlerError{Err: test.err}} {
			if got := Classify(err); !reflect.DeepEqual(got, test.want) {
				t.Errorf("%s, as %T: got %+v, want %+v", name, err, got, test.want)
			}
		}
	}
}

func TestClassifyGivesATextThatCanBeStored(t *testing.T) {
	for _, text := range []string{"", "bad \xff byte", strings.Repeat("€", validate.MaxErrorBytes)} {
		if got := Classify(errors.New(text)).Text; got == "" || !utf8.ValidString(got) || len(got) > validate.MaxErrorBytes {
			t.Errorf("%.20q became %d bytes: %.20q", text, len(got), got)
		}
	}
}

func TestAHandlersErrorCodeIsNotThePages(t *testing.T) {
	if errors.Is(&HandlerError{Err: api.ErrConflict}, api.ErrConflict) || IsOwnershipLost(&HandlerError{Err: api.ErrFenced}) {
		t.Error("the code shows through a HandlerError")
	}
}

func TestRecoverTurnsAPanicIntoAnError(t *testing.T) {
	err := func() (err error) {
		defer Recover(slog.New(slog.DiscardHandler), &err)
		panic("boom")
	}()
	testkit.WantText(t, err, "panic: boom")
}
