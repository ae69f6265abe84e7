package api

import (
	"errors"
	"fmt"
	"time"
)

// Code names a kind of failure. Codes are stable, and the same embedded and over HTTP.
//
// A Code is itself an error, to be matched with [errors.Is].
type Code string

// Every code but [ErrOutcomeUnknown] means that a write did not happen.
const (
	ErrInvalid             Code = "invalid"              // The input is malformed or unknown.
	ErrPositionAhead       Code = "position_ahead"       // A position is beyond the head.
	ErrUnauthenticated     Code = "unauthenticated"      // There is no valid token.
	ErrForbidden           Code = "forbidden"            // The token lacks the right, or a node without tokens refuses the origin or host.
	ErrTopicNotFound       Code = "topic_not_found"      // There is no such topic.
	ErrConsumerNotFound    Code = "consumer_not_found"   // There is no such consumer.
	ErrKeyNotFound         Code = "key_not_found"        // Nothing is stored under that key.
	ErrRecordNotFound      Code = "record_not_found"     // Nothing is stored at that position.
	ErrConflict            Code = "conflict"             // A condition failed, or the request's basis has changed. Read and decide again.
	ErrFenced              Code = "fenced"               // The caller has lost a lease or a receipt.
	ErrCheckpointMoved     Code = "checkpoint_moved"     // A checkpoint is not where the commit expects it. Poll again.
	ErrWrongState          Code = "wrong_state"          // The state of the consumer or the cluster does not allow the operation.
	ErrSuperseded          Code = "superseded"           // The consumer has a higher version.
	ErrIdempotencyMismatch Code = "idempotency_mismatch" // The idempotency key was used for other content.
	ErrHistoryMissing      Code = "history_missing"      // Records that were needed have been removed.
	ErrHistoryDiverged     Code = "history_diverged"     // A restore lost the position, or the cursor is from another cluster or topic.
	ErrTooLarge            Code = "too_large"            // The request is over a limit.
	ErrOverloaded          Code = "overloaded"           // The node has no capacity at the moment.
	ErrUnavailable         Code = "unavailable"          // There is no leader or no quorum, or the node is stopping. Retry on any node.
	ErrWaitTimeout         Code = "wait_timeout"         // The wait timed out.
	ErrOutcomeUnknown      Code = "outcome_unknown"      // The write may have happened.
	ErrDiskFull            Code = "disk_full"            // A node's disk is nearly full.
	ErrArchiveUnavailable  Code = "archive_unavailable"  // Records have moved to the archive, and it cannot be read at the moment. Retry.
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

// Error is a refused request. The fields after Detail repeat its facts for programs, and are set
// only where they apply.
type Error struct {
	Code   Code   `json:"code"`
	Detail string `json:"detail"` // What went wrong and what to do, for people. The wording may change.

	Field string `json:"field,omitzero"` // The field or parameter that was invalid or too large.
	Limit int64  `json:"limit,omitzero"` // The limit that was exceeded.

	Topic     string     `json:"topic,omitzero"`
	Key       string     `json:"key,omitzero"`       // The key that was not found, or that changed.
	Condition *Condition `json:"condition,omitzero"` // The commit's condition that failed.
	// Position is the record that broke a condition, or the current place of a checkpoint that has
	// moved. With ErrHistoryDiverged it is the last position that a restore kept.
	Position Position  `json:"position,omitzero"`
	Head     *Position `json:"head,omitzero"`   // The last position in the log, with ErrKeyNotFound and ErrPositionAhead.
	Oldest   Position  `json:"oldest,omitzero"` // The oldest position held, with ErrHistoryMissing.

	Leases   []string `json:"leases,omitzero"`   // The leases that were lost, with ErrFenced.
	Receipts []string `json:"receipts,omitzero"` // The receipts that were lost, with ErrFenced.
	State    State    `json:"state,omitzero"`    // The consumer's state, with ErrWrongState.
	Version  int      `json:"version,omitzero"`  // The consumer's current version, with ErrSuperseded.

	// Suspended, with ErrUnauthenticated, says that the token must be confirmed after a restore.
	Suspended bool `json:"suspended,omitzero"`

	// Now is the cluster's clock, set when a request's deadline has passed or is too far ahead.
	Now time.Time `json:"now,omitzero"`
}

func (e *Error) Error() string { return string(e.Code) + ": " + e.Detail }

// Unwrap returns the code.
func (e *Error) Unwrap() error { return e.Code }
