package outbox

import (
	"strconv"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/testkit"
)

func TestARefusedRowHoldsUpOnlyItsKey(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, f *fixture) {
		f.add(topic, event("a", 1), event("b", 1), api.Draft{Key: "a", Partition: new(99)}, event("a", 3), event("b", 2))
		f.run(`INSERT INTO "{table}" (topic, key, record) VALUES ('events', 'c', '{"valeu": 1}'), ('events', '', 'null'),
			('events', 'd', '{"key": "e", "value": 1}'), ('outbox-progress', 'f', '{"value": 1}')`)
		f.add(topic, event("c", 2), event("", 1), event("b", 3))
		testkit.WantText(t, f.Flush(f.ctx, f.c), "5 of the 7 rows", "partition 99")
		f.add(topic, event("a", 4), event("b", 4))
		testkit.WantText(t, f.Flush(f.ctx, f.c), "5 of the 8 rows")
		f.want(topic, "a1", "b1", "b2", "1", "b3", "b4")

		f.run(`DELETE FROM "{table}" WHERE error IS NOT NULL AND key <> 'a'`,
			`UPDATE "{table}" SET record = '{"value": 2}', error = NULL WHERE error IS NOT NULL`)
		f.flush()
		f.want(topic, "a1", "b1", "b2", "1", "b3", "b4", "a2", "a3", "c2", "a4")
	})
}

func TestRowsForAMissingTopicAreRelayedOnceItExists(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, f *fixture) {
		var records []api.Draft
		var want []string
		for i := range maxBatchRows + 1 {
			records, want = append(records, event("a", i)), append(want, "a"+strconv.Itoa(i))
		}
		f.add("later", records...)
		f.add(topic, event("a", 1))
		f.start(f.c)
		testkit.Eventually(t, "the other topic's row is relayed", func() bool { return f.status().Rows == int64(len(records)) })
		f.want(topic, "a1")
		testkit.WantText(t, f.status().Refusal, `there is no topic "later"`)
		testkit.Must(f.c.DeclareTopic(f.ctx, "later", api.TopicSettings{}))
		testkit.Eventually(t, "the outbox is empty", func() bool { return f.status() == Status{} })
		f.want("later", want...)
	})
}

func TestRetriesDoNotStarveOtherRows(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, f *fixture) {
		f.flush()
		f.add(topic, api.Draft{Key: "a", Partition: new(99)}, event("a", 2), event("b", 1))
		r := f.newRelay(f.c)
		for range 6 {
			testkit.Must(r.step(f.ctx))
			f.run(`UPDATE "{table}" SET retry_at = added_at`) // The retry is always due.
		}
		f.want(topic, "b1")
	})
}

func TestARetryThatFallsDueDuringAQueryIsNotOvertaken(t *testing.T) {
	f := newFixture(t, sqlite)
	f.add(topic, event("a", 1), event("a", 2))
	f.run(`UPDATE "{table}" SET error = 'refused', retry_at = '2001-01-01' WHERE id = 1`)
	unsteady := *sqlite
	unsteady.now = `CASE WHEN random() < 0 THEN '2000-01-01' ELSE '2002-01-01' END`
	f.dialect = &unsteady
	for range 100 {
		rows := testkit.Must(f.readRows(f.ctx, testkit.Must(f.readState(f.ctx)), maxBatchRows, true))
		if len(rows) > 0 && rows[0].id != 1 {
			t.Fatalf("row %d comes before the refused row of its key", rows[0].id)
		}
	}
}
