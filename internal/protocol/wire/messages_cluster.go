package wire

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"time"

	"github.com/logd/logd/api"
)

// MemberRequest names a member.
type MemberRequest struct {
	Name string `json:"name"`
}

// TransferRequest moves the leadership.
type TransferRequest struct {
	To string `json:"to,omitzero" nonempty:""` // The next leader. The default is any other voter.
}

// BackupRequest asks for a copy of the store.
type BackupRequest struct {
	// Consistency defaults to [api.Linearizable]. With [api.Local] the backup needs no quorum, and
	// holds only what the answering node has applied.
	Consistency api.Consistency `json:"consistency,omitzero"`
}

// ProfileRequest names one of Go's profiles, with the parameters that
// "go tool pprof" sends.
type ProfileRequest struct {
	Profile string `json:"profile"`                      // Such as heap or goroutine. The CPU's is named profile.
	Seconds int    `json:"seconds,omitzero" positive:""` // How long to profile the CPU for.
	Debug   int    `json:"debug,omitzero"`               // Above 0, asks for text.
}

// CreateTokenRequest makes a token.
type CreateTokenRequest struct {
	Name string `json:"name"`
	api.Rights
	// Hash is the SHA-256, in hex, of a secret that the caller has made. Such a request can be
	// repeated without losing the secret.
	Hash    string    `json:"hash,omitzero"`
	Expires time.Time `json:"expires,omitzero"` // When the token expires. The default is never.
}

// CreateTokenReply describes the new token.
type CreateTokenReply struct {
	api.Token
	Secret string `json:"secret,omitzero"` // The bearer token, unless the request gave its hash.
}

// TokenRequest names a token.
type TokenRequest struct {
	Name string `json:"name"`
}

// TokenList lists the tokens.
type TokenList struct {
	Tokens []api.Token `json:"tokens"` // Sorted by name.
}

// NewSecret returns a token's secret. Its prefix lets scanners find a leaked one.
func NewSecret() string { return "logd_" + rand.Text() }

// HashSecret returns the hash that is stored for a secret. A fast hash is enough, since a secret
// is too random to guess.
func HashSecret(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// IsHash reports whether text could have come from [HashSecret], for a secret
// that is not empty.
func IsHash(text string) bool {
	sum, err := hex.DecodeString(text)
	return err == nil && len(sum) == sha256.Size && hex.EncodeToString(sum) == text && text != HashSecret("")
}
