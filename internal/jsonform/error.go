package jsonform

import (
	"fmt"
	"strconv"
	"strings"
)

// Error describes invalid input. As it is returned through the enclosing objects and
// lists, each adds its name or index to the front of Path.
type Error struct {
	// Path leads to the bad value, as in "records[2].key", and Field is the last name
	// on it. Both are empty for an error in the document as a whole.
	Path, Field string
	Problem     string
	// HasLine says that Problem names a line.
	HasLine bool
	// TooDeep says that the input is nested too deeply to read.
	TooDeep bool
	// Limit is set if a list has more items than that.
	Limit int
}

// Errorf returns an error without a path.
func Errorf(format string, args ...any) *Error {
	return &Error{Problem: fmt.Sprintf(format, args...)}
}

// Unknown is the error for a field or parameter that is not one of the known ones.
func Unknown(what string, known []string) *Error {
	if len(known) == 0 {
		return Errorf("unknown %s; none is taken here", what)
	}
	return Errorf("unknown %s; the known ones are %s", what, strings.Join(known, ", "))
}

// Repeated is the error for a field or parameter that may be given only once.
func Repeated() *Error { return Errorf("it is given more than once") }

// TooMany is the error for a list that is over its limit, and was not read to its end.
func TooMany(limit int) *Error {
	return &Error{Problem: fmt.Sprintf("there are more than the limit of %d; send them in several requests", limit), Limit: limit}
}

func (e *Error) Error() string {
	if e.Path == "" {
		return e.Problem
	}
	return e.Path + ": " + e.Problem
}

// maxNameEcho bounds how much of a name from the input an error repeats.
const maxNameEcho = 80

// In records that the error is within the named field, and returns e.
func (e *Error) In(name string) *Error {
	step := name
	if name == "" || len(name) > maxNameEcho || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' }) {
		step = fmt.Sprintf("%.*q", maxNameEcho, name)
	}
	if e.Field == "" {
		e.Field = step
	}
	return e.prepend(step)
}

// At records that the error is within item i of a list, and returns e.
func (e *Error) At(i int) *Error { return e.prepend("[" + strconv.Itoa(i) + "]") }

func (e *Error) prepend(step string) *Error {
	if e.Path != "" && e.Path[0] != '[' {
		step += "."
	}
	e.Path = step + e.Path
	return e
}
