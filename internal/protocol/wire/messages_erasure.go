package wire

import (
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/jsonform"
)

// Erase removes every record of a key.
var Erase = op[EraseRequest, api.Erasure]("erase", "POST", topicPath+"/erase", RightAdmin, RetryOnce, "Erase a key's records")

// EraseRequest names the key to erase.
type EraseRequest struct {
	Topic     string  `json:"topic"`
	Key       string  `json:"key,omitzero"`        // The key. It is required, in one of its forms.
	KeyBase64 *string `json:"key_base64,omitzero"` // The key in base64, instead, if it is empty or not UTF-8.
	DryRun    bool    `json:"dry_run,omitzero"`    // Only counts what would be erased.
	// Wait, if given, holds the reply until no file of any member has the records. If that takes
	// longer, or a member cannot be reached, the request fails with [api.ErrWaitTimeout] and names
	// the member. The key is erased all the same. The limit is 1h.
	Wait time.Duration `json:"wait,omitzero"`
}

// SetKey sets Key or, if a JSON string cannot hold the key, KeyBase64.
func (r *EraseRequest) SetKey(key string) { r.Key, r.KeyBase64 = jsonform.SplitKey(key) }
