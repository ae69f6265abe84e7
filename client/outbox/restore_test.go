package outbox

import (
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

func (f *fixture) wantDiverged(says string) {
	f.t.Helper()
	err := f.Flush(f.ctx, f.c)
	testkit.WantCode(f.t, err, api.ErrHistoryDiverged)
	testkit.WantText(f.t, err, says)
}

func TestOutboxesOfOneNameInDifferentDatabasesAreSeparate(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, f *fixture) {
		other := f.another()
		f.relayed(event("a", 1))
		other.relayed(event("b", 1))
		f.run(`DROP TABLE "{table}"`, `DROP TABLE "{table}_state"`, f.dialect.schema)
		f.relayed(event("a", 2))
		other.relayed(event("b", 2))
		f.want(topic, "a1", "b1", "a2", "b2")
	})
}

func TestARestoredDatabaseLosesNoRowWhoseIDRepeats(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, f *fixture) {
		f.flush()
		f.add(topic, event("a", 1))
		restoreInto := f.backUpTables()
		f.relayed(event("a", 2))
		restoreInto(f)
		f.relayed(event("a", 3))
		f.want(topic, "a1", "a2", "a3")
	})
}

func TestADatabaseThatIsFurtherBehindStopsItsRelaysUntilResume(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, f *fixture) {
		f.add(topic, event("a", 1))
		restoreInto := f.backUpTables()
		f.relayed(event("a", 2))
		restoreInto(f)
		f.add(topic, event("b", 1))
		f.wantDiverged("the database was restored")
		f.start(f.c)
		testkit.Eventually(t, "the relay reports it", func() bool { return f.status().RelayError != "" })
		f.want(topic, "a1", "a2")

		f.run(`DELETE FROM "{table}" WHERE key = 'a'`)
		f.ok(f.Resume(f.ctx, f.c))
		testkit.Eventually(t, "the outbox is empty", func() bool { return f.status() == Status{} })
		f.want(topic, "a1", "a2", "b1")
	})
}

func TestACopyOfTheDatabaseDoublesNothing(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, f *fixture) {
		copied := f.another()
		f.flush()
		f.add(topic, event("a", 1))
		f.backUpTables()(copied)
		f.flush()
		copied.relayed(event("b", 1))
		f.relayed(event("a", 2))
		f.relayed(event("a", 3))
		copied.add(topic, event("b", 2))
		copied.wantDiverged("is a copy")
		f.ok(copied.Resume(f.ctx, f.c))
		copied.flush()
		f.relayed(event("a", 4))
		f.want(topic, "a1", "b1", "a2", "a3", "b2", "a4")
	})
}

func TestARestoredLogThatLacksRecordsStopsTheRelaysUntilResume(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, f *fixture) {
		f.relayed(event("a", 1))
		restore := f.backUpLog()
		f.relayed(event("a", 2))
		restore()
		f.wantDiverged("logd was restored") // An empty outbox notices too.
		f.add(topic, event("a", 3))
		f.wantDiverged("logd was restored")
		f.ok(f.Resume(f.ctx, f.c))
		f.flush()
		f.want(topic, "a1", "a3")
	})
}

func TestARestoredLogGetsTheRowsThatAreStillThere(t *testing.T) {
	f := newFixture(t, sqlite)
	f.relayed(event("a", 1))
	restore := f.backUpLog()
	f.add(topic, event("a", 2))
	f.freeze(wire.Commit.Op, true)
	restore()
	f.flush()
	f.want(topic, "a1", "a2")
}

func TestDeletingTheProgressTopicDoublesNothing(t *testing.T) {
	f := newFixture(t, sqlite)
	f.add(topic, event("a", 1))
	first := f.freeze(wire.Commit.Op, false)
	testkit.Must(f.newRelay(f.c).step(f.ctx))
	second := f.freeze(wire.Commit.Op, false)
	f.flush()
	f.ok(f.c.DeleteTopic(f.ctx, f.cfg.ProgressTopic))
	f.wantDiverged("progress topic")
	f.ok(second())
	f.ok(first())
	f.wantDiverged("progress topic")
	f.want(topic, "a1")
}

func TestResumeLeavesAHealthyOutboxAlone(t *testing.T) {
	f := newFixture(t, sqlite)
	f.flush()
	f.add(topic, event("a", 1))
	f.freeze(wire.Commit.Op, true)
	f.ok(f.Resume(f.ctx, f.c))
	f.flush()
	f.want(topic, "a1")
}
