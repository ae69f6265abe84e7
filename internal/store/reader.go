package store

import (
	"errors"
	"iter"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// Reader reads a snapshot, or a batch over the store, from one goroutine. A
// value is valid until the next call, unless the method says otherwise.
type Reader struct {
	from   pebble.Reader
	shared *pebble.Iterator
	open   []*Iterator
}

// NewReader returns a reader, which must be closed. It does not close from.
func NewReader(from pebble.Reader) *Reader { return &Reader{from: from} }

// Close closes the reader's iterators. Any error of theirs has been raised already.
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
	Must(closer.Close()) // Only Close reports a value that could not be read from its blob file.
	return value, true
}

func (r *Reader) boundedIterator(lo, hi []byte) *pebble.Iterator {
	opts := pebble.IterOptions{LowerBound: lo, UpperBound: hi}
	if r.shared == nil {
		var err error
		r.shared, err = r.from.NewIter(&opts)
		Must(err)
	} else {
		r.shared.SetOptions(&opts) // This also makes a batch's latest writes visible.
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

// First returns the first row in [lo, hi).
func (r *Reader) First(lo, hi []byte) (key, value []byte, ok bool) {
	it := r.boundedIterator(lo, hi)
	return row(it, it.First())
}

// Last returns the last row in [lo, hi).
func (r *Reader) Last(lo, hi []byte) (key, value []byte, ok bool) {
	it := r.boundedIterator(lo, hi)
	return row(it, it.Last())
}

// FirstOfTerm returns the first row from lo that differs from it only in the
// last number. In the spans Postings, Buckets and Versions it uses the Bloom filters.
func (r *Reader) FirstOfTerm(lo []byte) (key, value []byte, ok bool) {
	it := r.boundedIterator(nil, nil)
	return row(it, it.SeekPrefixGE(lo))
}

// Rows yields the rows in [lo, hi), as they were when the loop began. A row is valid for
// one iteration, during which the reader may be used for other reads.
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

// Iterate returns an iterator over the rows in [lo, hi).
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
