package api

import "time"

// Limits on a record. They keep one record from stalling replication or a page.
const (
	MaxValueBytes  = 1 << 20
	MaxKeyBytes    = 1 << 10
	MaxTypeBytes   = 256
	MaxTagBytes    = 256
	MaxTags        = 32
	MaxHeaderBytes = 16 << 10 // all names and values together
	MaxJSONDepth   = 1000
)

// Limits on a commit. Every replica applies a commit in one step, during which
// it applies nothing else.
const (
	MaxCommitRecords       = 10_000
	MaxCommitConditions    = 10_000
	MaxCommitBytes         = 8 << 20 // keys, types, tags, headers and values
	MaxRequestBytes        = 16 << 20
	MaxIdempotencyKeyBytes = 256
)

// IdempotencyWindow is how long logd remembers a commit's idempotency key, and a CloudEvent's
// identity. Each token name has its own keys.
const IdempotencyWindow = 24 * time.Hour

// Limits on a page, which a node holds in memory while it is sent.
const (
	MaxPageRecords = 10_000
	MaxPageBytes   = 16 << 20
	MaxWait        = time.Minute
)

// Limits on what every node keeps in memory.
const (
	MaxNameBytes  = 200
	MaxPartitions = 1024
	MaxTopics     = 10_000
	MaxConsumers  = 10_000
)
