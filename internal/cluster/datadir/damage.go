package datadir

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/logd/logd/internal/store"
)

// damageError is a failure of this node's storage.
type damageError struct {
	where string
	cause error
}

// Damaged returns the error for a failure of the storage at where, which is usually a path.
// Its text tells the operator how to recover.
func Damaged(where string, cause error) error { return damageError{where, cause} }

func (e damageError) Unwrap() error { return e.cause }

func (e damageError) description() string {
	// Pebble joins this placeholder to its errors, on a line of its own.
	return e.where + ": " + strings.ReplaceAll(e.cause.Error(), "\n<corruption detail carrier>", "")
}

// filesAreIntact reports whether only space, permission or another resource was lacking.
func (e damageError) filesAreIntact() bool {
	causes := []error{fs.ErrPermission, syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.EDQUOT, syscall.EROFS}
	return store.IsDiskFull(e.cause) || slices.ContainsFunc(causes, func(err error) bool { return errors.Is(e.cause, err) })
}

func (e damageError) Error() string {
	switch {
	case store.IsDiskFull(e.cause):
		return e.description() + ". Nothing is lost: free some space on that disk, and start again"
	case e.filesAreIntact():
		return e.description() + ". Nothing is lost: give logd the access or the resource that it lacks, and start again"
	}
	return e.description() + ". If the fault stays and the cluster has a majority without this node, empty its data directory, start it, " +
		"and run `logd cluster replace` with its name; otherwise use `logd cluster recover` or `logd restore`"
}
