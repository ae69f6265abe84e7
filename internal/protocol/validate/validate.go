// Package validate holds the limits on requests, and the checks that need no state.
package validate

import (
	"cmp"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/logd/logd/api"
)

// Invalid returns an invalid error that names a field.
func Invalid(field, format string, args ...any) *api.Error {
	return &api.Error{Code: api.ErrInvalid, Field: field, Detail: field + ": " + fmt.Sprintf(format, args...)}
}

// TooLarge returns a too_large error that names a field and its limit.
func TooLarge(field string, got, limit int, unit string) *api.Error {
	return &api.Error{
		Code: api.ErrTooLarge, Field: field, Limit: int64(limit),
		Detail: fmt.Sprintf("%s: %d is over the limit of %d %s", field, got, limit, unit),
	}
}

// Name checks the name of a topic or consumer.
func Name(field, name string) *api.Error {
	if name == "" {
		return Invalid(field, "a name is needed")
	}
	if len(name) > api.MaxNameBytes {
		return Invalid(field, "the name has %d characters, and the limit is %d", len(name), api.MaxNameBytes)
	}
	for i := range len(name) {
		c := name[i]
		alphanumeric := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
		if !alphanumeric && (i == 0 || c != '.' && c != '_' && c != '-') {
			return Invalid(field, "%q is not a name: use letters, digits, '.', '_' and '-', starting with a letter or digit", name)
		}
	}
	return nil
}

// Text checks that text is UTF-8 of at most limit bytes.
func Text[T string | []byte](field string, text T, limit int) *api.Error {
	if len(text) > limit {
		return TooLarge(field, len(text), limit, "bytes")
	}
	if !utf8.Valid([]byte(text)) {
		return Invalid(field, "%q is not UTF-8", text)
	}
	return nil
}

// Key checks a record's key, which may be any bytes.
func Key[T string | []byte](field string, key T) *api.Error {
	if len(key) > api.MaxKeyBytes {
		return TooLarge(field, len(key), api.MaxKeyBytes, "bytes")
	}
	return nil
}

// Choice checks that a value, if given, is one of the choices.
func Choice[T ~string](field string, value T, choices ...T) *api.Error {
	if value == "" || slices.Contains(choices, value) {
		return nil
	}
	return Invalid(field, "%.80q is not one of %q", value, choices)
}

// Count checks that a number, if given, is from 1 to limit.
func Count(field string, n, limit int) *api.Error {
	switch {
	case n < 0:
		return Invalid(field, "%d is below 1", n)
	case n > limit:
		return TooLarge(field, n, limit, "for it")
	}
	return nil
}

// Wait checks how long a request asks to be held.
func Wait(wait time.Duration) *api.Error { return WaitUpTo(wait, api.MaxWait) }

// WaitUpTo is [Wait] with another limit.
func WaitUpTo(wait, limit time.Duration) *api.Error {
	switch {
	case wait < 0:
		return Invalid("wait", "%v is negative", wait)
	case wait > limit:
		err := api.ErrTooLarge.Errorf("wait: %v is over the limit of %v; ask again when it ends", wait, limit)
		err.Field, err.Limit = "wait", int64(limit/time.Second)
		return err
	}
	return nil
}

// Page checks the bounds of a page.
func Page(limit, minBytes, maxBytes int, wait time.Duration) *api.Error {
	if maxBytes > 0 && minBytes > maxBytes {
		return Invalid("min_bytes", "%d is above max_bytes, %d", minBytes, maxBytes)
	}
	return cmp.Or(
		Count("limit", limit, api.MaxPageRecords), Count("min_bytes", minBytes, api.MaxPageBytes),
		Count("max_bytes", maxBytes, api.MaxPageBytes), Wait(wait),
	)
}

// Filter checks the key, tags and types that select records.
func Filter(key string, tags, types []string) *api.Error {
	if err := Key("key", key); err != nil {
		return err
	}
	if err := checkTerms("tags", tags, api.MaxTags, api.MaxTagBytes); err != nil {
		return err
	}
	return checkTerms("types", types, MaxFilterTypes, api.MaxTypeBytes)
}

func checkTerms(field string, terms []string, maxTerms, maxBytes int) *api.Error {
	if len(terms) > maxTerms {
		return TooLarge(field, len(terms), maxTerms, field)
	}
	for _, term := range terms {
		if term == "" {
			return Invalid(field, "one of them is empty")
		}
		if err := Text(field, term, maxBytes); err != nil {
			return err
		}
	}
	return nil
}
