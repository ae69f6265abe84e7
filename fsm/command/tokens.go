package command

import (
	"time"

	"github.com/logd/logd/api"
)

// CreateToken stores a token under the hash of its secret.
type CreateToken struct {
	Name string `json:"name"`
	api.Rights
	Hash    string    `json:"hash,omitzero"`
	Expires time.Time `json:"expires,omitzero" since:"2"`
}

// TokenName names the token to revoke or confirm.
type TokenName struct {
	Name string `json:"name"`
}

// SetRootTokens records whether a member was started with root tokens.
type SetRootTokens struct {
	Member   string `json:"member"`
	HasRoots bool   `json:"has_roots,omitzero"`
}
