// Package unencodable carries the reason why data could not be encoded in a draft's value,
// from the function that makes the draft to the one that writes it.
package unencodable

import (
	"bytes"
	"fmt"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/validate"
)

// prefix begins such a value. It is not JSON, so every write refuses the draft.
const prefix = "\x00unencodable: "

// Value returns the value for data whose encoding failed with err.
func Value(data any, err error) []byte {
	return fmt.Appendf([]byte(prefix), "%T cannot be stored as JSON: %v", data, err)
}

// Check returns the reason in the first record that has such a value, or nil.
func Check(records []api.Draft) error {
	for i := range records {
		if reason, bad := bytes.CutPrefix(records[i].Value, []byte(prefix)); bad && records[i].JSON {
			return validate.Invalid("value", "%s", reason)
		}
	}
	return nil
}
