package sqlsink

import (
	"context"
	"database/sql"
	"strings"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/client/internal/runner"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/logdtest"
)

func reset(t *testing.T, p *client.Consumer, to api.Start) {
	t.Helper()
	_, err := p.Reset(t.Context(), api.Reset{To: to})
	testkit.Check(t, err)
}

func TestADatabaseFromBeforeAResetGetsAllButWhatThatPassedOver(t *testing.T) {
	for _, distribution := range []api.Distribution{api.Partitioned, api.SingleOwner} {
		t.Run(string(distribution), func(t *testing.T) {
			forEachDatabase(t, func(t *testing.T, db *database) {
				c, _ := db.caughtUp(Config{})
				cfg := settings()
				cfg.Distribution = distribution
				p := client.Project(c, name, db.sink(Config{}), cfg, client.OnRecord(apply))
				restore := db.backUp()
				applied := write(t, c, 100)
				logdtest.Drain(t, c, p)
				passed := write(t, c, 50)
				reset(t, p, api.Latest())
				last := write(t, c, 50)
				logdtest.Drain(t, c, p)

				restore()
				wantWaitToSay(t, p, applied, "restore")
				start(t, p)
				wait(t, p, last)
				wantFolds(t, db.folds(), foldOfLog(t, c, func(p api.Position) bool { return p > applied && p <= passed }))
			})
		})
	}
}

func TestADatabaseThatLacksWorkFromBeforeTheLastResetsHaltsItsProjection(t *testing.T) {
	for kind, backUp := range map[string]func(*database) func(){
		"from before two": (*database).backUp,
		"empty": func(db *database) func() {
			return func() { db.exec(`DELETE FROM logd_checkpoints`, `DELETE FROM folds`) }
		},
	} {
		t.Run(kind, func(t *testing.T) {
			forEachDatabase(t, func(t *testing.T, db *database) {
				c, p := db.caughtUp(Config{Reset: wipe})
				restore := backUp(db)
				for range 2 {
					write(t, c, 20)
					reset(t, p, api.Latest())
					write(t, c, 20)
					logdtest.Drain(t, c, p)
				}
				restore()
				start(t, p)
				if halt := awaitHalt(t, p, api.HaltDiverged); !strings.Contains(halt.Error, "lacks records") {
					t.Errorf("got %+v", halt)
				}
				reset(t, p, api.Latest()) // The operator does without them.
				wait(t, p, write(t, c, 20))
				testkit.Check(t, p.Rebuild(t.Context(), api.Rebuild{}))
				wait(t, p, write(t, c, 20))
				db.wantFoldOf(c)
			})
		})
	}
}

func TestAResetWithoutForceRepeatsNothingOfAPageInHand(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, db *database) {
		c := logdtest.New(t, topic)
		cfg := settings()
		cfg.Distribution = api.SingleOwner
		const last = 10
		write(t, c, last)
		operator, once := c.Consumer(api.Projection, name), true
		p := client.Project(c, name, uncancelled(db.sink(Config{})), cfg, client.OnRecord(func(ctx context.Context, tx *sql.Tx, m client.Message) error {
			if m.Position == last && once {
				once = false
				if _, err := operator.Reset(t.Context(), api.Reset{To: api.After(0)}); err != nil {
					return err
				}
			}
			return apply(context.WithoutCancel(ctx), tx, m)
		}))
		start(t, p)
		wait(t, p, last)
		db.wantFoldOf(c)
	})
}

// uncancelledStore commits a page even though its lease is lost, as an instance does until
// it learns that.
type uncancelledStore struct{ *store }

func (s uncancelledStore) Apply(ctx context.Context, p *runner.Page, handle func(*sql.Tx) ([]api.Lease, error)) error {
	return s.store.Apply(context.WithoutCancel(ctx), p, handle)
}

func uncancelled(sink client.Sink[*sql.Tx]) client.Sink[*sql.Tx] {
	return client.Sink[*sql.Tx](runner.Box[*sql.Tx](uncancelledStore{runner.SinkBox[*sql.Tx](sink).Unbox().(*store)}))
}
