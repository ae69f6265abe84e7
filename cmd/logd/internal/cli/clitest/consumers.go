package clitest

import (
	"context"
	"errors"
	"sync"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
)

// ControlCharacters would clear a screen, by a C0 and by a C1 control, and reverse a line.
const ControlCharacters = "\x1b[2J\u009b2J\u202e"

// OneAttemptConfig reads "orders" from the start, and tries each record once.
var OneAttemptConfig = client.ConsumerConfig{Topics: []string{"orders"}, Start: api.Earliest(), MaxAttempts: 1}

// FailOnBad returns a handler that fails for records whose value is "bad".
func FailOnBad() client.Handler[*client.Tx] {
	return client.OnRecord(func(_ context.Context, _ *client.Tx, m client.Message) error {
		if string(m.Value) == `"bad"` {
			return errors.New("no good" + ControlCharacters)
		}
		return nil
	})
}

// RunConsumer runs a consumer until the test ends, or stop is called.
func (s *Session) RunConsumer(consumer *client.Consumer) (stop func()) {
	ctx, cancel := context.WithCancel(s.T.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := client.Run(ctx, consumer); err != nil {
			s.T.Error(err)
		}
	})
	s.T.Cleanup(running.Wait)
	return func() { cancel(); running.Wait() }
}

// Projection returns the projection "totals" of "orders", with an empty table "sums".
func (s *Session) Projection() *client.Consumer {
	return client.Project(s.Client, "totals", client.Tables(client.NewTable[int](s.Client, "sums")), OneAttemptConfig,
		client.OnRecord(func(context.Context, *client.Tx, client.Message) error { return nil }))
}
