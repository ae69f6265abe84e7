// Package log stores topics and their records. It is not for use outside logd.
//
// Records lie in chunks, keyed by topic and last position. The indexes (by key,
// tag and partition) are deferred: a topic's newest postings stay in memory, in
// its tail, and are written as sorted lists now and then. [Load] rebuilds the
// tails from the chunks. No answer depends on what has been written, or on
// postings that outlive their records: every hit is checked against its record.
//
// A [Catalog] is immutable. To change one, take a [Writer], call EndEntry after
// each entry of the replicated log, and Finish to get the next catalog. A
// [Reader] pairs a catalog with the store as of that catalog.
//
// Storage errors are raised as store.Failure.
package log
