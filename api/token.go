package api

import "time"

// Rights says what a token may do. Each list holds topic names, or prefixes that
// end in "*"; a lone "*" is every topic.
type Rights struct {
	// Read lists the topics that it may read, and put conditions on. In every list, a name that
	// ends in * is a prefix.
	Read []string `json:"read,omitzero"`
	// Append lists the topics that it may write.
	Append []string `json:"append,omitzero"`
	// Consume lists the topics whose consumers it may declare and run. It includes Read.
	Consume []string `json:"consume,omitzero"`
	// Admin lists the topics that it may manage, with their consumers, and includes the other
	// rights on them. On "*" it may also manage the cluster and its tokens, and take backups.
	Admin []string `json:"admin,omitzero"`
	// Monitor allows the metrics and the cluster's status, but no records.
	Monitor bool `json:"monitor,omitzero"`
}

// Token describes a bearer token. Its secret is not stored anywhere.
type Token struct {
	Name string `json:"name"`
	Rights
	Created time.Time `json:"created"` // When it was made.
	// Expires is not set for a token that never expires. An expired token is listed until it is
	// revoked.
	Expires time.Time `json:"expires,omitzero"`
	// Suspended says that it was restored from a backup, and is refused until it is confirmed.
	Suspended bool `json:"suspended,omitzero"`
}

// Caller says who sent a request, and what they may do. A root token, and a caller that needs no
// token, have Admin on "*".
type Caller struct {
	// Name is the token's name, or "root" for a root token. It is not set if no token is needed.
	Name string `json:"name,omitzero"`
	Rights
}

// Limits on tokens. Every request reads its token, so each must stay small.
const (
	MaxTokens        = 10_000
	MaxTokenPatterns = 64 // for each right
)
