package store

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// Failure is the panic with which a [Reader] or [Batch] gives up on a storage
// error. Nothing can be decided on a row that could not be read, so the code
// between has no error paths, and whoever opened the reader defers [Catch].
type Failure struct{ Err error }

// Must panics with a [Failure] unless err is nil.
func Must(err error) {
	if err != nil {
		panic(Failure{err})
	}
}

// Corrupt panics with a [Failure] that describes a row which makes no sense.
func Corrupt(format string, args ...any) {
	panic(Failure{fmt.Errorf("corrupt store: "+format, args...)})
}

// Catch, when deferred, turns a [Failure] into *err.
func Catch(err *error) {
	switch p := recover().(type) {
	case nil:
	case Failure:
		*err = p.Err
	default:
		panic(p)
	}
}

// Reader reads a snapshot, or a batch over the store, from one goroutine. A
// value is valid until the next call, unless the method says otherwise.
type Reader struct {
	from   pebble.Reader
	shared *pebble.Iterator
	open   []*Iterator
}

// NewReader returns a reader, which must be closed. It does not close from.
func NewReader(from pebble.Reader) *Reader { return &Reader{from: from} }

// Close closes the reader's iterators. Their errors were raised when they arose.
func (r *Reader) Close() {
	for len(r.open) > 0 {
		r.open[len(r.open)-1].Close()
	}
	if r.shared != nil {
		_ = r.shared.Close()
		r.shared = nil
	}
}

// Get returns a copy of a row's value.
func (r *Reader) Get(key []byte) ([]byte, bool) {
	value, closer, err := r.from.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, false
	}
	Must(err)
	value = slices.Clone(value)
	Must(closer.Close()) // Only this tells of a value that could not be read from its blob file.
	return value, true
}

func (r *Reader) within(lo, hi []byte) *pebble.Iterator {
	opts := pebble.IterOptions{LowerBound: lo, UpperBound: hi}
	if r.shared == nil {
		var err error
		r.shared, err = r.from.NewIter(&opts)
		Must(err)
	} else {
		r.shared.SetOptions(&opts) // This also shows it what a batch has gained.
	}
	return r.shared
}

func row(it *pebble.Iterator, found bool) (key, value []byte, ok bool) {
	if !found {
		Must(it.Error())
		return nil, nil, false
	}
	value, err := it.ValueAndErr()
	Must(err)
	return it.Key(), value, true
}

// First returns the first row from lo and before hi.
func (r *Reader) First(lo, hi []byte) (key, value []byte, ok bool) {
	it := r.within(lo, hi)
	return row(it, it.First())
}

// Last returns the last row from lo and before hi.
func (r *Reader) Last(lo, hi []byte) (key, value []byte, ok bool) {
	it := r.within(lo, hi)
	return row(it, it.Last())
}

// FirstOfTerm returns the first row from lo that differs from it only in the
// last number. In the spans Postings, Buckets and Versions it uses the Bloom filters.
func (r *Reader) FirstOfTerm(lo []byte) (key, value []byte, ok bool) {
	it := r.within(nil, nil)
	return row(it, it.SeekPrefixGE(lo))
}

// Rows yields the rows from lo and before hi, as they were when it began. Each
// is valid during its turn, in which the reader may be used for other things.
func (r *Reader) Rows(lo, hi []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		it := r.Iterate(lo, hi)
		defer it.Close()
		for key, value, ok := it.SeekGE(lo); ok && yield(key, value); {
			key, value, ok = it.Next()
		}
	}
}

// Prefixed is [Reader.Rows] over the keys that start with prefix.
func (r *Reader) Prefixed(prefix []byte) iter.Seq2[[]byte, []byte] {
	return r.Rows(prefix, PrefixEnd(prefix))
}

// Iterator moves over a range of rows. A row is valid until the next move.
type Iterator struct {
	it     *pebble.Iterator
	reader *Reader
}

// Iterate returns an iterator over the rows from lo and before hi.
func (r *Reader) Iterate(lo, hi []byte) *Iterator {
	it, err := r.from.NewIter(&pebble.IterOptions{LowerBound: lo, UpperBound: hi})
	Must(err)
	r.open = append(r.open, &Iterator{it, r})
	return r.open[len(r.open)-1]
}

// SeekGE moves to the first row at or after key.
func (i *Iterator) SeekGE(key []byte) (k, value []byte, ok bool) { return row(i.it, i.it.SeekGE(key)) }

// KeyGE is [Iterator.SeekGE] without the value, which may lie in another file.
func (i *Iterator) KeyGE(key []byte) (k []byte, ok bool) {
	if !i.it.SeekGE(key) {
		Must(i.it.Error())
		return nil, false
	}
	return i.it.Key(), true
}

// SeekLT moves to the last row before key.
func (i *Iterator) SeekLT(key []byte) (k, value []byte, ok bool) { return row(i.it, i.it.SeekLT(key)) }

// Next moves to the next row.
func (i *Iterator) Next() (key, value []byte, ok bool) { return row(i.it, i.it.Next()) }

// Close releases the iterator before its reader does.
func (i *Iterator) Close() {
	if at := slices.Index(i.reader.open, i); at >= 0 {
		i.reader.open = slices.Delete(i.reader.open, at, at+1)
		_ = i.it.Close()
	}
}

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
	b.deleting(key)
	Must(b.batch.Delete(key, nil))
}

// deleting purges dead letters however they go: each is a copy of a record.
func (b *Batch) deleting(key []byte) {
	if Span(key[0]) == DeadLetters {
		b.Purge(key)
	}
}

// DeleteRange removes the rows from lo and before hi, in constant time.
func (b *Batch) DeleteRange(lo, hi []byte) {
	b.deleting(lo)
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

// WriteTo makes the writes, and forgets them.
func (d *Deferred) WriteTo(b *Batch) {
	for _, write := range *d {
		write(b)
	}
	*d = nil
}

// JSON is how rows of mutable state, and commands, are encoded. An unknown field
// comes from a newer program, and must not be dropped in silence.
var JSON = json.JoinOptions(json.Deterministic(true), json.RejectUnknownMembers(true), jsonv1.FormatDurationAsNano(true))

// Encode returns a row's value.
func Encode(v any) []byte {
	data, err := json.Marshal(v, JSON)
	Must(err)
	return data
}

// Decode reads what [Encode] wrote.
func Decode[T any](data []byte) (v T) {
	if err := json.Unmarshal(data, &v, JSON); err != nil {
		Corrupt("%T: %w", v, err)
	}
	return v
}

// pageItems trades the rows that a change writes against their size.
const pageItems = 16

// SavePages stores a list in rows under prefix, writing only those that differ
// from the list that is stored now.
func SavePages[T comparable](b *Batch, prefix []byte, stored, list []T) {
	page := func(l []T, at int) []T { return l[min(at, len(l)):min(at+pageItems, len(l))] }
	for at := 0; at < max(len(stored), len(list)); at += pageItems {
		key := append(slices.Clip(prefix), byte(at/pageItems>>8), byte(at/pageItems))
		if items := page(list, at); len(items) == 0 {
			b.Delete(key)
		} else if !slices.Equal(items, page(stored, at)) {
			b.Set(key, Encode(items))
		}
	}
}

// LoadPages reads what [SavePages] wrote.
func LoadPages[T any](r *Reader, prefix []byte) (list []T) {
	for _, value := range r.Prefixed(prefix) {
		list = append(list, Decode[[]T](value)...)
	}
	return list
}
