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

// TransferRequest names the next leader. Without one, any other voter will do.
type TransferRequest struct {
	To string `json:"to,omitzero" nonempty:""`
}

// BackupRequest asks for a copy of the store. With api.Local it needs no quorum,
// and holds only what the answering node has applied.
type BackupRequest struct {
	Consistency api.Consistency `json:"consistency,omitzero"`
}

// ProfileRequest names one of Go's profiles, with the parameters that
// "go tool pprof" sends.
type ProfileRequest struct {
	Profile string `json:"profile"`
	Seconds int    `json:"seconds,omitzero" positive:""`
	Debug   int    `json:"debug,omitzero"`
}

// CreateTokenRequest makes a token. A caller that gives Hash has made the secret
// itself, and so can repeat the request without losing it.
type CreateTokenRequest struct {
	Name string `json:"name"`
	api.Rights
	Hash    string    `json:"hash,omitzero"`
	Expires time.Time `json:"expires,omitzero"`
}

// CreateTokenReply has the secret, unless the request gave its hash.
type CreateTokenReply struct {
	api.Token
	Secret string `json:"secret,omitzero"`
}

// TokenRequest names a token.
type TokenRequest struct {
	Name string `json:"name"`
}

// TokenList is sorted by name.
type TokenList struct {
	Tokens []api.Token `json:"tokens"`
}

// NewSecret returns a token's secret. Its prefix lets scanners find a leaked one.
func NewSecret() string { return "logd_" + rand.Text() }

// HashSecret returns what is kept of a secret. A fast hash is enough, since a
// secret is too random to be guessed from it.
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
