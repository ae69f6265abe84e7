package replica

import (
	"errors"
	"io/fs"
	"slices"
	"syscall"

	"github.com/logd/logd/internal/store"
)

// damageError is a fault of this node's storage. Its text ends in the way out.
type damageError struct {
	where string
	cause error
}

func damaged(where string, cause error) error { return damageError{where, cause} }

func (e damageError) Unwrap() error { return e.cause }

func (e damageError) fact() string { return e.where + ": " + e.cause.Error() }

// harmless reports whether the fault lies around the files, and not in them.
func (e damageError) harmless() bool {
	causes := []error{fs.ErrPermission, syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.EDQUOT, syscall.EROFS}
	return store.IsDiskFull(e.cause) || slices.ContainsFunc(causes, func(err error) bool { return errors.Is(e.cause, err) })
}

func (e damageError) Error() string {
	switch {
	case store.IsDiskFull(e.cause):
		return e.fact() + ". Nothing is lost: free some space on that disk, and start again"
	case e.harmless():
		return e.fact() + ". Nothing is lost: give logd the access or the resource that it lacks, and start again"
	}
	return e.fact() + ". If the fault stays and the cluster has a majority without this node, empty its data directory, start it, " +
		"and run `logd cluster replace` with its name; otherwise use `logd cluster recover` or `logd restore`"
}
