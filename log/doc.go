// Package log stores topics and their records. It is not for use outside logd.
//
// Records are stored in chunks, keyed by topic and last position. They are indexed by key, tag,
// type and partition. A term is the hash of a key, tag or type, and a posting says that it occurs
// at a position. A topic's newest postings stay in memory, in its tail, and are flushed in bulk as
// sorted lists. [Load] rebuilds the tails from the chunks. Every index hit is checked against
// its record, so results do not depend on what has been flushed, or on postings whose records
// are gone.
//
// A [Catalog] is immutable. To change one, take a [Writer], call EndEntry after each entry of
// the replicated log, and call Finish to get the next catalog. A [Reader] pairs a catalog with a
// snapshot of the store.
//
// Storage errors panic with a store.Failure.
package log
