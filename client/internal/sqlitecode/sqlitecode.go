// Package sqlitecode reads SQLite's result codes from the errors of any driver.
package sqlitecode

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"time"

	"github.com/logd/logd/internal/rpc"
)

// The pause while SQLite is locked doubles from firstBusyPause to maxBusyPause.
const firstBusyPause, maxBusyPause = time.Millisecond, 50 * time.Millisecond

// RetryWhileBusy repeats try while SQLite is locked, for up to lockWait. It works whether
// or not the connection has a busy timeout.
func RetryWhileBusy(ctx context.Context, lockWait time.Duration, try func() error) error {
	for tries, began := 0, time.Now(); ; tries++ {
		err := try()
		if Of(err) != Busy || time.Since(began) > lockWait || !rpc.Sleep(ctx, rpc.Jitter(firstBusyPause, maxBusyPause, tries)) {
			return err
		}
	}
}

// SQLite's primary result codes.
const (
	Busy     = 5
	Locked   = 6
	NoMemory = 7
	ReadOnly = 8
	IO       = 10
	Corrupt  = 11
	Full     = 13
	CantOpen = 14
	Protocol = 15
)

// Of returns the primary result code in a driver's error, or 0. It uses reflection
// because each driver has its own error type, with Code as a method or a field.
func Of(err error) int {
	switch wrapper := err.(type) { //nolint:errorlint // This walks the chain.
	case nil:
		return 0
	case interface{ Unwrap() []error }:
		for _, inner := range wrapper.Unwrap() {
			if code := Of(inner); code != 0 {
				return code
			}
		}
	}
	v := reflect.ValueOf(err)
	var code reflect.Value
	switch method, inner := v.MethodByName("Code"), reflect.Indirect(v); {
	case !strings.Contains(strings.ToLower(v.Type().String()), "sqlite"):
	case method.IsValid() && method.Type().NumIn() == 0 && method.Type().NumOut() == 1:
		code = method.Call(nil)[0]
	case inner.Kind() == reflect.Struct:
		code = inner.FieldByName("Code")
	}
	if code.CanInt() || code.CanUint() {
		return int(code.Convert(reflect.TypeFor[uint8]()).Uint()) // The rest is an extended code.
	}
	return Of(errors.Unwrap(err))
}
