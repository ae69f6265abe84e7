package sqlsink

import (
	"context"
	"database/sql"
	"errors"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/logdtest"
)

func TestAHandlerCannotWriteToLogdUnlessItLeavesItsTransaction(t *testing.T) {
	t.Parallel()
	db, c := openSQLite(t), logdtest.New(t, topic, "out")
	p := client.Project(c, name, db.sink(Config{}), settings(), client.OnRecord(func(ctx context.Context, _ *sql.Tx, _ client.Message) error {
		emit := func(tx *client.Tx) error { return tx.Append("out", api.Draft{}) }
		if _, err := c.Transact(ctx, emit); !errors.Is(err, api.ErrInvalid) {
			t.Errorf("Transact: got %v, want a refusal", err)
		}
		if _, err := c.Append(ctx, "out", api.Draft{}); !errors.Is(err, api.ErrInvalid) {
			t.Errorf("Append: got %v, want a refusal", err)
		}
		_, err := c.Transact(client.Outside(ctx), emit)
		return err
	}))
	start(t, p)
	wait(t, p, write(t, c, 1))
	if out, err := c.Topic(t.Context(), "out"); err != nil || out.Records != 1 {
		t.Errorf("got %d records, %v; want 1", out.Records, err)
	}
}
