package client_test

import (
	"bytes"
	"context"
	"errors"
	"testing"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/server/engine"
	"github.com/logd/logd/internal/testkit"
)

func TestAViewRefusesAPositionFromLostHistory(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 1)
		e.fill(topic, 3, 1)
		var backup bytes.Buffer
		e.ok(e.c.Backup(e.ctx, &backup))
		lost := e.fill(topic, 3, 1) + 1
		dir := e.TempDir()
		testkit.Must(engine.Restore(e.ctx, &backup, replica.Config{Dir: dir}))
		node := testkit.Must(logd.Open(e.ctx, logd.Config{Dir: dir}))
		e.Cleanup(func() { e.ok(node.Close()) })

		view := client.InMemory(client.NewView(func() *int { return new(int) }))
		c := client.Project(node.Client(), "m", view, reading(topic), client.On(func(context.Context, *int, added) error { return nil }))
		e.run(c)
		e.reaches(c, api.Running)
		if _, err := c.Reset(e.ctx, api.Reset{To: api.After(lost), Force: true}); !errors.Is(err, api.ErrHistoryDiverged) {
			e.Fatalf("got %v", err)
		}
		last := testkit.Must(node.Client().Append(e.ctx, topic, api.Draft{}))
		e.ok(c.Wait(e.ctx, last))
		e.ok(c.Wait(e.ctx, 1))
		if err := c.Wait(e.ctx, lost); !errors.Is(err, api.ErrHistoryDiverged) {
			e.Fatalf("a wait got %v", err)
		}
	})
}
