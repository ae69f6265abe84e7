package api

import "time"

// MaxErasureWait bounds the wait for an erasure to leave every file, which may take a rewrite of
// many.
const MaxErasureWait = time.Hour

// ErasedType is the type of the tombstone that an erasure leaves for its key.
const ErasedType = "logd.erased"

// IsErasure reports whether the record is the tombstone of an erasure. The key's earlier records
// are gone, and whatever was derived from them should be deleted.
func (r *Record) IsErasure() bool { return r.Tombstone && r.Type == ErasedType }

// Erasure is what erasing a key removed, or would remove.
type Erasure struct {
	// Records counts the key's records in the topic, apart from the tombstones of earlier erasures.
	Records int64 `json:"records"`
	// DeadLetters counts the copies that queues kept of them, including redriven ones that were
	// not done.
	DeadLetters int64 `json:"dead_letters"`
	// Schedules counts the pending schedules of records with the key.
	Schedules int64 `json:"schedules"`
	// Tombstone is the position of the tombstone, or 0 in a dry run. Later records of the key stay.
	Tombstone Position `json:"tombstone"`
}
