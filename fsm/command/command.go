// Package command defines the arguments that go into the Raft log, and the results
// that are stored or forwarded between nodes. It is not for use outside logd.
//
// These types are the data format, and belong to no protocol. A server maps its
// requests to them, and proposes them with the matching command of package fsm.
//
// A field's JSON name, type and place never change. A new field is omitted when zero,
// and is tagged with the format that introduces it:
//
//   - `since:"2"`: while the cluster uses an older format, a command that sets the
//     field is refused.
//   - `since:"2,optional"`: the field is dropped instead.
//
// testdata/stored_fields lists every field, including those of the api types
// used here.
package command

import "time"

// None is the argument or result of a command that has none.
type None struct{}

// RequestID makes a command safe to propose again. The first command with this ID and
// deadline is applied, and every later one gets its result. The zero value is no ID.
type RequestID struct {
	ID       [16]byte
	Deadline time.Time
}

// PutResult is the result of a command that creates or updates.
type PutResult struct {
	Created bool `json:"created,omitzero"`
}
