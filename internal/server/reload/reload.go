// Package reload keeps a value in step with the files that it is made from.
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

// interval is how long a value is used before its files are read again. Content is
// compared, since a mounted secret changes by a link and may keep its time and size.
const interval = time.Second

// Value is made from files, which are read again when it is used. While they cannot
// be read or make no sense, as when only one of a pair is written, it stays as it was.
type Value[T any] struct {
	paths  []string
	parse  func(contents ...[]byte) (*T, error)
	logger *slog.Logger

	current atomic.Pointer[T]

	mu       sync.Mutex
	checked  time.Time
	contents [][]byte
	problem  string
}

// New fails unless the files give a value now.
func New[T any](logger *slog.Logger, parse func(contents ...[]byte) (*T, error), paths ...string) (*Value[T], error) {
	v := &Value[T]{paths: paths, parse: parse, logger: logger}
	if _, err := v.read(); err != nil {
		return nil, err
	}
	return v, nil
}

// Get returns the latest good value.
func (v *Value[T]) Get() *T {
	if v.mu.TryLock() { // Or else another caller is at it.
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
		if v.problem = ""; changed {
			v.logger.Info("reloaded", "files", v.paths)
		}
	case err.Error() != v.problem:
		v.problem = err.Error()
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
