package main

import (
	"testing"

	"github.com/logd/logd/api"
)

func TestTheOutboxCheckerRejectsEachBrokenPromise(t *testing.T) {
	add := func(err error, id string) line { return got(err, "outbox.add", entry{ID: id, Key: "k"}) }
	final := func(ids ...string) line {
		var list []entry
		for i, id := range ids {
			list = append(list, entry{api.Position(i + 1), "k", id})
		}
		return did("outbox.final", list)
	}
	expect(t, checkOutbox, []judged{
		{"relayed", "", []line{add(nil, "a"), add(errRolledBack, "x"), add(nil, "b"), final("a", "b")}},
		{"skipped", "lost", []line{add(nil, "a"), add(nil, "b"), final("b")}},
		{"twice", "duplicate", []line{add(nil, "a"), final("a", "a")}},
		{"rolled back", "failed-write-appeared", []line{add(errRolledBack, "a"), final("a")}},
		{"overtaken", "disorder", []line{add(nil, "a"), add(nil, "b"), final("b", "a")}},
	})
}
