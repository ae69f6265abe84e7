package log

import (
	"fmt"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
)

var testStart = time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)

// fixture is a log on an in-memory store. It starts with one topic, "t", whose ID is 1.
type fixture struct {
	t          testing.TB
	db         *store.DB
	catalog    *Catalog
	tailWeight int
	// now is the time of the next append.
	now time.Time
}

func newFixture(t *testing.T, kind api.TopicKind, partitions int) *fixture {
	x := newFormat1Fixture(t, kind, partitions)
	x.write((*Writer).StartTypeIndex)
	return x
}

// newFormat1Fixture returns a log that does not index types.
func newFormat1Fixture(t *testing.T, kind api.TopicKind, partitions int) *fixture {
	db := testkit.Must(store.Open("store", store.Options{FS: vfs.NewMem(), MemTableBytes: 1 << 20}))
	t.Cleanup(db.Release)
	x := &fixture{t: t, db: db, tailWeight: DefaultTailWeight, now: testStart}
	x.reload()
	x.write(func(w *Writer) { w.Create(1, "t", partitions, NewSettings(kind)) })
	return x
}

// reload drops everything that is only in memory, as a restart does.
func (x *fixture) reload() {
	rows := store.NewReader(x.db)
	defer rows.Close()
	x.catalog = Load(rows)
}

// write applies one entry.
func (x *fixture) write(do func(*Writer)) {
	batch := store.NewBatch(x.db)
	defer batch.Close()
	w := x.catalog.Writer(batch)
	do(w)
	w.EndEntry(x.tailWeight)
	x.catalog, _ = w.Finish()
	batch.Commit(store.Applied{})
}

func (x *fixture) read(do func(r *Reader, topic *Topic)) {
	rows := store.NewReader(x.db)
	defer rows.Close()
	do(x.catalog.Reader(rows), x.catalog.Named("t"))
}

// append adds records to topic "t" in one entry, and moves the clock on by a second.
func (x *fixture) append(drafts ...api.Draft) {
	var batch encoded.Batch
	batch.Add(&api.Commit{Records: drafts})
	testkit.Check(x.t, batch.Each(func(c *encoded.ParsedCommit) error {
		x.write(func(w *Writer) { w.Append(w.Named("t").ID, x.now.UnixMilli(), c.Records) })
		return nil
	}))
	x.now = x.now.Add(time.Second)
}

// appendKeys appends a record for each key, each in its own entry.
func (x *fixture) appendKeys(keys ...string) {
	for _, key := range keys {
		x.append(api.Draft{Key: key})
	}
}

// removeThrough removes the records through a position, as retention does.
func (x *fixture) removeThrough(through api.Position) {
	x.write(func(w *Writer) {
		var prefix Prefix
		for rec := range w.Each(Range{Topic: w.Topic(1), Through: through}) {
			prefix.Add(rec)
		}
		w.RemovePrefix(1, prefix)
		w.TrimFirstChunk(1)
	})
}

// want compares the printed form of got.
func (x *fixture) want(got any, want string) {
	x.t.Helper()
	if text := fmt.Sprint(got); text != want {
		x.t.Fatalf("got %s, want %s", text, want)
	}
}
