package client

import (
	"context"
	"fmt"

	"github.com/logd/logd/api"
)

// aggregateLoad is one load of one key.
type aggregateLoad[S any] struct {
	*Aggregate[S]
	tx        *Tx
	key       string
	upcasters *upcasters

	state S
	// version is the position of the last stored event in state.
	version api.Position
}

func (l *aggregateLoad[S]) run(ctx context.Context) error {
	start := api.After(0) // Unlike Earliest, this fails if records have been removed.
	if l.cfg.PartialHistory {
		start = api.Earliest()
	}
	for r, err := range l.tx.Read(ctx, Query{Topic: l.cfg.Topic, Key: l.key, Start: start}) {
		if err != nil {
			return err
		}
		l.version = max(l.version, r.Position)
		if err := l.fold(&l.state, r, l.upcasters); err != nil {
			return fmt.Errorf("fold record %d: %w", r.Position, err)
		}
	}
	return nil
}
