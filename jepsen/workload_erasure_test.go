package main

import (
	"testing"

	"github.com/logd/logd/api"
)

func TestTheErasureCheckerRejectsEachBrokenPromise(t *testing.T) {
	old, other, tombstone, later := entry{1, "ada", "a"}, entry{2, "bob", "b"}, entry{3, "ada", erasureID}, entry{4, "ada", "c"}
	erased := did("erasure.erase", keyErasure{"ada", 3})
	after := func(erasure line, rest ...line) []line {
		return append([]line{did("erasure.append", old), did("erasure.append", other), erasure, did("erasure.append", later)}, rest...)
	}
	final := func(list ...entry) line { return did("erasure.final", list) }
	sound := final(other, tombstone, later)
	expect(t, checkErasure, []judged{
		{"sound", "", after(erased, did("erasure.read", keyRead{"ada", []entry{tombstone, later}}), sound)},
		{"an unknown erasure happened", "", after(got(api.ErrOutcomeUnknown, "erasure.erase", keyErasure{Key: "ada"}), sound)},
		{"an unknown erasure did not", "", after(got(api.ErrOutcomeUnknown, "erasure.erase", keyErasure{Key: "ada"}), final(old, other, later))},
		{"a failed erasure happened", "never-written", after(got(api.ErrUnavailable, "erasure.erase", keyErasure{Key: "ada"}), sound)},
		{"a read gives a record back", "not-erased", after(erased, did("erasure.read", keyRead{"ada", []entry{old}}), sound)},
		{"a record stays", "not-erased", after(erased, final(old, other, tombstone, later))},
		{"a reader is told of a gap", "false-gap", after(erased, got(api.ErrHistoryMissing, "erasure.read", keyRead{Key: "ada"}), sound)},
		{"another key loses a record", "lost", after(erased, final(tombstone, later))},
		{"a later record goes too", "lost", after(erased, final(other, tombstone))},
		{"a record moves", "moved", after(erased, final(entry{1, "bob", "b"}, tombstone, later))},
		{"no tombstone stays", "lost no-tombstone", after(erased, final(other, later))},
	})
}
