package client

import (
	"bytes"
	"strconv"
)

// A table of counters decodes and encodes a row for every record, and encoding/json would take
// a third of its handler's time. These functions give the same results for int and int64. A named
// type may have its own encoding, and is left to encoding/json.

// encodeInteger returns a value's JSON, or false if it is of another type.
func encodeInteger[T any](value *T) ([]byte, bool) {
	switch n := any(value).(type) {
	case *int:
		return strconv.AppendInt(nil, int64(*n), 10), true
	case *int64:
		return strconv.AppendInt(nil, *n, 10), true
	}
	return nil, false
}

// decodeInteger returns false unless data is a number that fits in T.
func decodeInteger[T any](data []byte) (value T, ok bool) {
	var err error
	switch n := any(&value).(type) {
	case *int:
		*n, err = strconv.Atoi(string(data))
	case *int64:
		*n, err = strconv.ParseInt(string(data), 10, 64)
	default:
		return value, false
	}
	// Unlike strconv, JSON allows neither a plus sign nor a leading zero.
	digits := bytes.TrimPrefix(data, []byte("-"))
	return value, err == nil && digits[0] != '+' && (digits[0] != '0' || len(digits) == 1)
}
