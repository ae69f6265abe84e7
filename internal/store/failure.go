package store

import "fmt"

// Failure is the value with which a [Reader] or [Batch] panics on a storage error. No
// command can be decided without its rows, so the state machine has no error paths for
// them. Whoever opened the reader defers [Catch].
type Failure struct{ Err error }

// Must panics with a [Failure] unless err is nil.
func Must(err error) {
	if err != nil {
		panic(Failure{err})
	}
}

// Corrupt panics with a [Failure] that describes an invalid row.
func Corrupt(format string, args ...any) {
	panic(Failure{fmt.Errorf("corrupt store: "+format, args...)})
}

// Catch, when deferred, turns a [Failure] into *err.
func Catch(err *error) {
	switch p := recover().(type) {
	case nil:
	case Failure:
		*err = p.Err
	default:
		panic(p)
	}
}
