package store

import "fmt"

// Failure is the panic with which a [Reader] or [Batch] gives up on a storage
// error. Nothing can be decided on a row that could not be read, so the code
// between has no error paths, and whoever opened the reader defers [Catch].
type Failure struct{ Err error }

// Must panics with a [Failure] unless err is nil.
func Must(err error) {
	if err != nil {
		panic(Failure{err})
	}
}

// Corrupt panics with a [Failure] that describes a row which makes no sense.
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
