package log

import (
	"iter"

	"github.com/logd/logd/internal/store"
)

// Erasures yields the records of a topic's erasures, in no useful order.
func (r *Reader) Erasures(t *Topic) iter.Seq[Erasure] {
	return func(yield func(Erasure) bool) {
		for _, value := range r.Rows.Prefixed(store.Erased.Key(uint64(t.ID), erasureRows)) {
			if !yield(store.Decode[Erasure](value)) {
				return
			}
		}
	}
}
