package jsonform

import (
	"fmt"
	"strconv"
	"strings"
)

// Error is a fault in the input. Each level that it passes on the way out adds
// its own step to the front of Path.
type Error struct {
	// Path leads to the fault, as in "records[2].key", and Field is the last name
	// on it. Both are empty for a fault in the document as a whole.
	Path, Field string
	Problem     string
	// Located says that Problem names a line.
	Located bool
	// TooDeep says that the input nests beyond what can be read.
	TooDeep bool
}

// Errorf returns an error without a path.
func Errorf(format string, args ...any) *Error {
	return &Error{Problem: fmt.Sprintf(format, args...)}
}

// Unknown is the error for a field or parameter that is none of the known ones.
func Unknown(what string, known []string) *Error {
	if len(known) == 0 {
		return Errorf("unknown %s; none is taken here", what)
	}
	return Errorf("unknown %s; the known ones are %s", what, strings.Join(known, ", "))
}

// Repeated is the error for a field or parameter that may be given only once.
func Repeated() *Error { return Errorf("it is given more than once") }

func (e *Error) Error() string {
	if e.Path == "" {
		return e.Problem
	}
	return e.Path + ": " + e.Problem
}

// maxNameEcho bounds how much of a name from the input an error repeats.
const maxNameEcho = 80

// In says that the fault lies within the named field.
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

// At says that the fault lies within item i of a list.
func (e *Error) At(i int) *Error { return e.prepend("[" + strconv.Itoa(i) + "]") }

func (e *Error) prepend(step string) *Error {
	if e.Path != "" && e.Path[0] != '[' {
		step += "."
	}
	e.Path = step + e.Path
	return e
}
