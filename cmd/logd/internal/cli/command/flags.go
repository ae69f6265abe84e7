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

// parsedValue is a pflag.Value that is set through a parse function.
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

// ParsedVar adds a flag whose text is parsed into *to.
func ParsedVar[T any](cmd *cobra.Command, to *T, name string, parse func(string) (T, error), usage string) {
	cmd.Flags().Var(&parsedValue[T]{to: to, parse: parse}, name, usage)
}

// DurationVar adds a flag in the HTTP API's format for durations, which includes days.
func DurationVar(cmd *cobra.Command, to *time.Duration, name string, initial time.Duration, usage string) {
	v := &parsedValue[time.Duration]{to: to, parse: ParseDuration}
	if *to = initial; initial != 0 {
		v.text = jsonform.FormatDuration(initial)
	}
	cmd.Flags().Var(v, name, usage)
}

// boolFlag returns a flag's value, or false if cmd has no such flag.
func boolFlag(cmd *cobra.Command, name string) bool {
	set, _ := cmd.Flags().GetBool(name)
	return set
}

// Optional adapts parse to a setting that is nil unless it is given.
func Optional[T any](parse func(string) (T, error)) func(string) (*T, error) {
	return func(text string) (*T, error) {
		v, err := parse(text)
		return &v, err
	}
}

// asError converts a *jsonform.Error to an error, and keeps nil as nil.
func asError[T any](v T, invalid *jsonform.Error) (T, error) {
	if invalid != nil {
		return v, invalid
	}
	return v, nil
}

// ParseDuration reads a duration like "90s" or "7d".
func ParseDuration(text string) (time.Duration, error) { return asError(jsonform.ParseDuration(text)) }

// ParseText refuses empty text. An unset shell variable gives that, and as a filter it
// would match everything.
func ParseText(text string) (string, error) {
	if text == "" {
		return "", errors.New("it is empty")
	}
	return text, nil
}

// ParseKeyBase64 reads a key as a record's key_base64 has it. "" is the empty key.
func ParseKeyBase64(text string) (string, error) {
	key, err := jsonform.DecodeKey(text)
	if err != nil {
		return "", err
	}
	return key, nil
}

// NoEmptyArgs is the check of [ParseText] for optional arguments.
func NoEmptyArgs(_ *cobra.Command, args []string) error {
	if slices.Contains(args, "") {
		return errors.New("an argument is empty")
	}
	return nil
}

// ParsePartition reads a partition's number.
func ParsePartition(text string) (int, error) {
	n, err := asError(jsonform.ParseUint(text, api.MaxPartitions-1))
	return int(n), err
}

// ParsePositive refuses 0, which would mean the default.
func ParsePositive[T int | api.Position](text string) (T, error) {
	n, err := asError(jsonform.ParseUint(text, math.MaxInt))
	if err == nil && n == 0 {
		err = errors.New("the least is 1")
	}
	return T(n), err
}

// ParsePosition reads a position, which may be 0.
func ParsePosition(text string) (api.Position, error) {
	n, err := asError(jsonform.ParseUint(text, math.MaxInt64))
	return api.Position(n), err
}

// ParseBytes reads a size like "500MB" or "1.5GiB".
func ParseBytes(text string) (int64, error) {
	n, err := humanize.ParseBytes(text)
	// The library ignores commas, so it would read 1,5GB as 15GB.
	if err != nil || n > math.MaxInt64 || strings.Contains(text, ",") {
		return 0, errors.New("write a size like 500MB, 1.5GiB or 1048576")
	}
	return int64(n), nil
}

// ParseTime reads a time as the HTTP API does, or a duration that says how long ago.
func ParseTime(text string) (time.Time, error) {
	t, invalid := jsonform.ParseTime(text)
	if invalid == nil {
		return t, nil
	}
	if ago, err := ParseDuration(text); err == nil {
		return time.Now().Add(-ago), nil
	}
	return t, fmt.Errorf("%w; or say how long ago, like 15m or 7d", invalid)
}

// StartForms lists what [ParseStart] accepts, for help texts.
const StartForms = "earliest, latest, after:POSITION, from:POSITION or since:TIME"

// ParseStart reads one of the [StartForms].
func ParseStart(text string) (start api.Start, err error) {
	kind, value, hasValue := strings.Cut(text, ":")
	switch start.Kind = api.StartKind(kind); {
	case !hasValue && (start.Kind == api.StartEarliest || start.Kind == api.StartLatest):
	case hasValue && (start.Kind == api.StartAfter || start.Kind == api.StartFrom):
		start.Position, err = ParsePosition(value)
	case hasValue && start.Kind == api.StartSince:
		start.Time, err = ParseTime(value)
	default:
		err = errors.New("write " + StartForms)
	}
	return start, err
}
