package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
)

// mailRoute tells customers of their orders. It is a route because order matters: the
// events of one key are handled in turn, so "shipped" never overtakes "received".
func mailRoute(c *client.Client, dir string) *client.Consumer {
	return client.Route(c, "mail", client.ConsumerConfig{Topics: []string{ordersTopic}, Start: api.Earliest()},
		client.On(func(_ context.Context, _ *client.Tx, e client.Event[Placed]) error {
			return sendMail(dir, e.ID(), e.Data.Customer, fmt.Sprintf("We have received order %s", e.Key))
		}),
		client.On(func(_ context.Context, _ *client.Tx, e client.Event[Shipped]) error {
			return sendMail(dir, e.ID(), e.Data.Customer, fmt.Sprintf("Order %s has shipped as %s", e.Key, e.Data.Tracking))
		}),
		client.On(func(_ context.Context, _ *client.Tx, e client.Event[Cancelled]) error {
			return sendMail(dir, e.ID(), e.Data.Customer, fmt.Sprintf("Order %s is cancelled", e.Key))
		}),
		client.On(func(_ context.Context, _ *client.Tx, e client.Event[ReviewDue]) error {
			return sendMail(dir, e.ID(), e.Data.Customer, fmt.Sprintf("How was order %s?", e.Key))
		}))
}

// sendMail stands in for a mail service. A route delivers at least once, so it passes
// the event's ID, by which the service drops repeats. Here the ID is the file's name.
func sendMail(dir, id, to, subject string) error {
	err := os.WriteFile(filepath.Join(dir, id+".txt"), fmt.Appendf(nil, "To: %s\nSubject: %s\n", to, subject), 0o600)
	// An outage is not the event's fault: retry until it is over, and never halt.
	return client.Transient(err)
}
