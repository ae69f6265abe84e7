package main

import (
	"errors"
	"testing"

	"github.com/logd/logd/api"
)

func TestTheArchiveCheckerRejectsEachBrokenPromise(t *testing.T) {
	m := moment{7, "abc"}
	noted, restored := did("archive.hash", m), did("archive.restore", restoredMoment{m, "abc"})
	synced := func(from, through uint64, gaps int64) line {
		return did("archive.sync", api.ArchiveStatus{Gaps: gaps, Ranges: []api.ArchiveRange{{From: api.ArchivePoint{Index: from}, Through: api.ArchivePoint{Index: through}}}})
	}
	expect(t, checkRestores, []judged{
		{"sound", "", []line{synced(1, 5, 0), noted, synced(1, 7, 0), restored}},
		{"a gap is counted", "", []line{noted, synced(8, 9, 1), restored}},
		{"a gap is not", "silent-gap", []line{noted, synced(8, 9, 0), restored}},
		{"a sync answers early", "silent-gap", []line{noted, synced(1, 6, 1), restored}},
		{"a restore differs", "wrong-restore", []line{did("archive.restore", restoredMoment{m, "abd"})}},
		{"a restore fails", "bad-archive", []line{got(errors.New("it has a hole"), "archive.restore", restoredMoment{moment: m})}},
		{"nothing is restored", "no-final-read", []line{noted}},
	})
	expect(t, checkArchive, []judged{
		{"a cold record is gone", "lost", []line{did("archive.append", entry{1, "", "a"}), did("archive.final", []entry{}), restored}},
	})
}
