package api

import (
	"errors"
	"fmt"
	"time"
)

// Code names a kind of failure. Codes are stable, and the same embedded and
// over HTTP. A Code is itself an error, to be matched with [errors.Is].
type Code string

// Every code but [ErrOutcomeUnknown] means that a write did not happen.
const (
	ErrInvalid             Code = "invalid"
	ErrPositionAhead       Code = "position_ahead"
	ErrUnauthenticated     Code = "unauthenticated"
	ErrForbidden           Code = "forbidden"
	ErrTopicNotFound       Code = "topic_not_found"
	ErrConsumerNotFound    Code = "consumer_not_found"
	ErrKeyNotFound         Code = "key_not_found"
	ErrRecordNotFound      Code = "record_not_found"
	ErrConflict            Code = "conflict"
	ErrFenced              Code = "fenced"
	ErrCheckpointMoved     Code = "checkpoint_moved"
	ErrWrongState          Code = "wrong_state"
	ErrSuperseded          Code = "superseded"
	ErrIdempotencyMismatch Code = "idempotency_mismatch"
	ErrHistoryMissing      Code = "history_missing"
	ErrHistoryDiverged     Code = "history_diverged"
	ErrTooLarge            Code = "too_large"
	ErrOverloaded          Code = "overloaded"
	ErrUnavailable         Code = "unavailable"
	ErrWaitTimeout         Code = "wait_timeout"
	ErrOutcomeUnknown      Code = "outcome_unknown"
	ErrDiskFull            Code = "disk_full"
)

func (c Code) Error() string { return string(c) }

// Errorf returns an error with this code and a formatted detail.
func (c Code) Errorf(format string, args ...any) *Error {
	return &Error{Code: c, Detail: fmt.Sprintf(format, args...)}
}

// CodeOf returns the code of err, or "" if it has none.
func CodeOf(err error) Code {
	code, _ := errors.AsType[Code](err)
	return code
}

// Error is a refusal. Detail gives the facts and the way out; the other fields
// repeat the facts that apply, for programs.
type Error struct {
	Code   Code   `json:"code"`
	Detail string `json:"detail"`

	// Field is the field or parameter that was invalid or too large.
	Field string `json:"field,omitzero"`
	// Limit is the limit that was passed.
	Limit int64 `json:"limit,omitzero"`

	Topic string `json:"topic,omitzero"`
	Key   string `json:"key,omitzero"`
	// Condition is the one of a commit's conditions that failed.
	Condition *Condition `json:"condition,omitzero"`
	// Position is the record that broke a condition, where a checkpoint that has
	// moved now stands, or with history_diverged the last position that a restore kept.
	Position Position `json:"position,omitzero"`
	// Head is set with key_not_found and position_ahead.
	Head *Position `json:"head,omitzero"`
	// Oldest is the oldest position held, set with history_missing.
	Oldest Position `json:"oldest,omitzero"`

	// Leases and Receipts list what was lost, set with fenced.
	Leases   []string `json:"leases,omitzero"`
	Receipts []string `json:"receipts,omitzero"`
	// State is the consumer's state, set with wrong_state.
	State State `json:"state,omitzero"`
	// Version is the consumer's current version, set with superseded.
	Version int `json:"version,omitzero"`

	// Suspended says that a token waits to be confirmed, set with unauthenticated.
	Suspended bool `json:"suspended,omitzero"`

	// Now is the cluster's clock, set when a request's deadline has passed or is too far ahead.
	Now time.Time `json:"now,omitzero"`
}

func (e *Error) Error() string { return string(e.Code) + ": " + e.Detail }

// Unwrap returns the code.
func (e *Error) Unwrap() error { return e.Code }
