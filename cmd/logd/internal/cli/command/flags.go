package command

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/jsonform"
)

// parsedValue is a flag's value that a function reads.
type parsedValue[T any] struct {
	to    *T
	parse func(string) (T, error)
	text  string
}

func (v *parsedValue[T]) String() string { return v.text }
func (v *parsedValue[T]) Type() string   { return "value" }

func (v *parsedValue[T]) Set(text string) (err error) {
	v.text = text
	*v.to, err = v.parse(text)
	return err
}

// ParsedVar adds a flag that parse reads into to.
func ParsedVar[T any](cmd *cobra.Command, to *T, name string, parse func(string) (T, error), usage string) {
	cmd.Flags().Var(&parsedValue[T]{to: to, parse: parse}, name, usage)
}

// DurationVar adds a flag that is spelled as in the HTTP API, which knows days.
func DurationVar(cmd *cobra.Command, to *time.Duration, name string, initial time.Duration, usage string) {
	v := &parsedValue[time.Duration]{to: to, parse: ParseDuration}
	if *to = initial; initial != 0 {
		v.text = jsonform.FormatDuration(initial)
	}
	cmd.Flags().Var(v, name, usage)
}

// Optional adapts parse to a setting that is nil unless it is given.
func Optional[T any](parse func(string) (T, error)) func(string) (*T, error) {
	return func(text string) (*T, error) {
		v, err := parse(text)
		return &v, err
	}
}

// plainly keeps a nil *jsonform.Error from becoming an error that is not nil.
func plainly[T any](v T, fault *jsonform.Error) (T, error) {
	if fault != nil {
		return v, fault
	}
	return v, nil
}

func ParseDuration(text string) (time.Duration, error) { return plainly(jsonform.ParseDuration(text)) }

// ParseText refuses the empty text, which an unset shell variable gives, and which
// would mean "everything".
func ParseText(text string) (string, error) {
	if text == "" {
		return "", errors.New("it is empty")
	}
	return text, nil
}

// NoEmptyArgs is parseText for arguments that may be left out.
func NoEmptyArgs(_ *cobra.Command, args []string) error {
	if slices.Contains(args, "") {
		return errors.New("an argument is empty")
	}
	return nil
}

func ParsePartition(text string) (int, error) {
	n, err := plainly(jsonform.ParseUint(text, api.MaxPartitions-1))
	return int(n), err
}

// ParsePositive refuses 0, which would mean the default.
func ParsePositive[T int | api.Position](text string) (T, error) {
	n, err := plainly(jsonform.ParseUint(text, math.MaxInt))
	if err == nil && n == 0 {
		err = errors.New("the least is 1")
	}
	return T(n), err
}

func ParsePosition(text string) (api.Position, error) {
	n, err := plainly(jsonform.ParseUint(text, math.MaxInt64))
	return api.Position(n), err
}

func ParseBytes(text string) (int64, error) {
	n, err := humanize.ParseBytes(text)
	// A comma would be dropped, so that 1,5GB became 15GB.
	if err != nil || n > math.MaxInt64 || strings.Contains(text, ",") {
		return 0, errors.New("write a size like 500MB, 1.5GiB or 1048576")
	}
	return int64(n), nil
}

// ParseTime reads a time as the HTTP API does, or a duration that has passed since.
func ParseTime(text string) (time.Time, error) {
	t, fault := jsonform.ParseTime(text)
	if fault == nil {
		return t, nil
	}
	if ago, err := ParseDuration(text); err == nil {
		return time.Now().Add(-ago), nil
	}
	return t, fmt.Errorf("%w; or say how long ago, like 15m or 7d", fault)
}

const StartForms = "earliest, latest, after:POSITION, from:POSITION or since:TIME"

// ParseStart reads one of the startForms.
func ParseStart(text string) (start api.Start, err error) {
	kind, place, placed := strings.Cut(text, ":")
	switch start.Kind = api.StartKind(kind); {
	case !placed && (start.Kind == api.StartEarliest || start.Kind == api.StartLatest):
	case placed && (start.Kind == api.StartAfter || start.Kind == api.StartFrom):
		start.Position, err = ParsePosition(place)
	case placed && start.Kind == api.StartSince:
		start.Time, err = ParseTime(place)
	default:
		err = errors.New("write " + StartForms)
	}
	return start, err
}
