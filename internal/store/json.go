package store

import (
	"iter"
	"slices"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// JSON holds the options with which commands and rows of mutable state are encoded. An
// unknown field is an error: it comes from a newer program, and must not be dropped
// silently.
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

// Lookup reads and decodes a row. It returns the zero value if there is none.
func Lookup[T any](r *Reader, key []byte) (v T, found bool) {
	if data, found := r.Get(key); found {
		return Decode[T](data), true
	}
	return v, false
}

// pageItems is the number of list items in a row. With more, a change writes fewer but
// larger rows.
const pageItems = 16

func page[T any](list []T, at int) []T { return list[min(at, len(list)):min(at+pageItems, len(list))] }

func pageKey(prefix []byte, at int) []byte {
	return append(slices.Clip(prefix), byte(at/pageItems>>8), byte(at/pageItems))
}

// Pages yields the rows in which [SavePages] stores a list.
func Pages[T any](prefix []byte, list []T) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		for at := 0; at < len(list) && yield(pageKey(prefix, at), Encode(page(list, at))); {
			at += pageItems
		}
	}
}

// SavePages stores a list in rows under prefix, writing only those that differ
// from the list that is stored now.
func SavePages[T comparable](b *Batch, prefix []byte, stored, list []T) {
	for at := 0; at < max(len(stored), len(list)); at += pageItems {
		key := pageKey(prefix, at)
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
