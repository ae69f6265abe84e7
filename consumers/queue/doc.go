// Package queue delivers a consumer's records to competing workers. It is not for use outside
// logd.
//
// A queue has a frontier in each partition, and a job for each unfinished record behind that
// frontier. Package jobs stores them. In a queue that is ordered by key, a key has at most one
// job per topic: the frontier moves past the key's later records, and the key index finds each
// when its turn comes. Of a key's jobs in different topics, only the earliest is delivered.
//
// The functions that change a consumer work on a clone, as package consumers describes. Call
// [StoreRetries] on the clone before it is reconciled.
package queue
