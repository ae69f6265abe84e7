package api

import "time"

// Rights says what a token may do. Each list holds topic names, or prefixes that
// end in "*"; a lone "*" is every topic.
type Rights struct {
	// Read reads records, and puts conditions on them.
	Read []string `json:"read,omitzero"`
	// Append writes records.
	Append []string `json:"append,omitzero"`
	// Consume declares and runs consumers of the topics. It includes Read.
	Consume []string `json:"consume,omitzero"`
	// Admin manages the topics and their consumers, and includes the rights above.
	// On "*" it also manages the cluster and its tokens, and takes backups.
	Admin []string `json:"admin,omitzero"`
	// Monitor sees the metrics and the cluster's status, and no record.
	Monitor bool `json:"monitor,omitzero"`
}

// Token describes a bearer token. Its secret is not kept anywhere.
type Token struct {
	Name string `json:"name"`
	Rights
	Created time.Time `json:"created"`
	// Expires is when it ends, or zero for never. It is listed until it is revoked.
	Expires time.Time `json:"expires,omitzero"`
	// Suspended says that it came from a backup, and is refused until it is confirmed.
	Suspended bool `json:"suspended,omitzero"`
}

// Caller says whose a request is, and what it may do. A root token is named "root".
// A caller that needs no token has no name. Both have Admin on "*".
type Caller struct {
	Name string `json:"name,omitzero"`
	Rights
}

// Limits on tokens, one of which is read for every request.
const (
	MaxTokens        = 10_000
	MaxTokenPatterns = 64 // for each right
)
