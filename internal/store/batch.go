package store

import "github.com/cockroachdb/pebble/v2"

// Batch is a set of writes that its own reads see.
type Batch struct {
	*Reader
	batch *pebble.Batch
	// marks holds the prefixes that were given to Purge.
	marks map[string]bool
}

// NewBatch returns a batch on db, which must be closed.
func NewBatch(db *DB) *Batch {
	b := db.NewIndexedBatch()
	return &Batch{Reader: NewReader(b), batch: b}
}

// Set writes a row.
func (b *Batch) Set(key, value []byte) { Must(b.batch.Set(key, value, nil)) }

// Append adds to the end of a row's value, or makes the row, without reading it.
func (b *Batch) Append(key, value []byte) { Must(b.batch.Merge(key, value, nil)) }

// Delete removes a row.
func (b *Batch) Delete(key []byte) {
	b.purgeIfDeadLetter(key)
	Must(b.batch.Delete(key, nil))
}

// purgeIfDeadLetter marks every deletion of dead letters for a purge, because each holds a
// copy of a record.
func (b *Batch) purgeIfDeadLetter(key []byte) {
	if Span(key[0]) == DeadLetters {
		b.Purge(key)
	}
}

// DeleteRange removes the rows in [lo, hi), in constant time.
func (b *Batch) DeleteRange(lo, hi []byte) {
	b.purgeIfDeadLetter(lo)
	Must(b.batch.DeleteRange(lo, hi, nil))
}

// DeletePrefix removes the rows whose keys start with prefix, in constant time.
func (b *Batch) DeletePrefix(prefix []byte) { b.DeleteRange(prefix, PrefixEnd(prefix)) }

// Commit writes the batch and applied as one step. It does not sync: the Raft
// log is the write-ahead log.
func (b *Batch) Commit(applied Applied) {
	b.Reader.Close()
	b.writeMarks(applied.Index)
	Must(applied.Put(b.batch))
	Must(b.batch.Commit(pebble.NoSync))
}

// Close releases the batch.
func (b *Batch) Close() {
	b.Reader.Close()
	_ = b.batch.Close()
}

// Deferred holds writes until the command that makes them has passed its checks.
type Deferred []func(*Batch)

// Set will write a row. It keeps key and value.
func (d *Deferred) Set(key, value []byte) { *d = append(*d, func(b *Batch) { b.Set(key, value) }) }

// Delete will remove a row.
func (d *Deferred) Delete(key []byte) { *d = append(*d, func(b *Batch) { b.Delete(key) }) }

// DeletePrefix will remove the rows whose keys start with prefix.
func (d *Deferred) DeletePrefix(prefix []byte) {
	*d = append(*d, func(b *Batch) { b.DeletePrefix(prefix) })
}

// WriteTo adds the writes to b, and empties d.
func (d *Deferred) WriteTo(b *Batch) {
	for _, write := range *d {
		write(b)
	}
	*d = nil
}
