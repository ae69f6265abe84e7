// Package reload keeps a value, such as a certificate, up to date with the files that it
// is parsed from. It starts no goroutine: [Value.Get] rereads the files when that is due.
package reload

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// interval is how long a value is used before its files are read again. The contents are
// compared, because a mounted secret changes through a symbolic link and may keep its
// modification time and size.
const interval = time.Second

// Value is parsed from files. It keeps its last good value while the files cannot be read
// or parsed, for example when only one file of a pair has been replaced.
type Value[T any] struct {
	paths  []string
	parse  func(contents ...[]byte) (*T, error)
	logger *slog.Logger

	current atomic.Pointer[T]

	mu        sync.Mutex
	checked   time.Time
	contents  [][]byte
	lastError string
}

// New reads and parses the files, and fails if it cannot. parse gets their contents in the
// order of paths.
func New[T any](logger *slog.Logger, parse func(contents ...[]byte) (*T, error), paths ...string) (*Value[T], error) {
	v := &Value[T]{paths: paths, parse: parse, logger: logger}
	if _, err := v.read(); err != nil {
		return nil, err
	}
	return v, nil
}

// Get returns the latest good value.
func (v *Value[T]) Get() *T {
	if v.mu.TryLock() { // Otherwise another caller is already checking.
		defer v.mu.Unlock()
		if time.Since(v.checked) >= interval {
			v.refresh()
		}
	}
	return v.current.Load()
}

func (v *Value[T]) refresh() {
	changed, err := v.read()
	switch {
	case err == nil:
		if v.lastError = ""; changed {
			v.logger.Info("reloaded", "files", v.paths)
		}
	case err.Error() != v.lastError:
		v.lastError = err.Error()
		v.logger.Warn("cannot reload, so what was loaded before stays in use", "error", err)
	}
}

func (v *Value[T]) read() (changed bool, err error) {
	v.checked = time.Now()
	contents := make([][]byte, len(v.paths))
	for i, path := range v.paths {
		if contents[i], err = os.ReadFile(path); err != nil {
			return false, err
		}
	}
	if slices.EqualFunc(contents, v.contents, bytes.Equal) {
		return false, nil
	}
	value, err := v.parse(contents...)
	if err != nil {
		return false, fmt.Errorf("%q: %w", v.paths, err)
	}
	v.contents = contents
	v.current.Store(value)
	return true, nil
}
