package sqlsink

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/logdtest"
)

// overTwoTopics returns a projection of topics a and b, which have these partition counts.
func (d *database) overTwoTopics(a, b int) (*client.Client, *client.Consumer) {
	c, cfg := logdtest.New(d.t), settings()
	cfg.Topics, cfg.LeaseTTL = []string{"a", "b"}, time.Hour // No idle lane looks at its rows.
	for i, count := range []int{a, b} {
		_, err := c.DeclareTopic(d.t.Context(), cfg.Topics[i], api.TopicSettings{Partitions: count})
		testkit.Check(d.t, err)
	}
	return c, client.Project(c, name, d.sink(Config{Reset: wipe}), cfg, client.OnRecord(apply))
}

// appendTo appends a record for a key, and folds it into want.
func appendTo(t *testing.T, c *client.Client, topic, key string, want map[string]fold) api.Position {
	t.Helper()
	at, err := c.Append(t.Context(), topic, api.Draft{Key: key})
	testkit.Check(t, err)
	want[key] = want[key].plus(at)
	return at
}

func TestAKeysRecordsAreAppliedInOrderAcrossTopics(t *testing.T) {
	for seed, counts := range [][2]int{{4, 4}, {3, 4}} {
		t.Run(fmt.Sprint("seed ", seed, " partitions ", counts), func(t *testing.T) {
			forEachDatabase(t, func(t *testing.T, db *database) {
				c, p := db.overTwoTopics(counts[0], counts[1])
				start(t, p)
				rng, want := rand.New(rand.NewPCG(uint64(seed), 0)), map[string]fold{}
				var last api.Position
				for range 100 {
					last = appendTo(t, c, []string{"a", "b"}[rng.IntN(2)], fmt.Sprint(rng.IntN(12)), want)
				}
				wait(t, p, last)
				wantFolds(t, db.folds(), want)

				testkit.Check(t, p.Rebuild(t.Context(), api.Rebuild{}))
				awaitReport(t, p, "the end of the rebuild", func(r api.Report) bool { return r.State == api.Running })
				wantFolds(t, db.folds(), want)
			})
		})
	}
}

func TestAPageDoesNotOvertakeWhatARestoreTookFromAnotherTopic(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, db *database) {
		c, p := db.overTwoTopics(1, 2)
		start(t, p)
		want := map[string]fold{}
		wait(t, p, appendTo(t, c, "a", "k", want))
		db.exec(`DELETE FROM folds`, `UPDATE logd_checkpoints SET position = 0`)
		last := appendTo(t, c, "b", "k", want)
		testkit.Eventually(t, "the record's effect", func() bool { return db.folds()["k"].Count > 0 })
		wait(t, p, last)
		wantFolds(t, db.folds(), want)
	})
}
