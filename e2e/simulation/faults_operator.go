package main

import (
	"context"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
)

// erasedTopic takes the records that purge erases.
const erasedTopic = "erased"

func (f *fault) transfer() {
	ctx, cancel := context.WithTimeout(context.Background(), f.Length)
	defer cancel()
	to := f.victims()[0].name
	f.happened("to %s", to)
	_, _ = f.operator.TransferLeadership(ctx, to) // Other faults may prevent it.
}

// replace follows the runbook for a dead disk.
func (f *fault) replace() {
	n := f.victims()[0]
	release := n.hold()
	f.happened("%s", n.name)
	n.loseDisk()
	f.lastThen(release)
	f.insist("replacing "+n.name, func(ctx context.Context) error {
		_, err := f.operator.ReplaceMember(ctx, n.name)
		return err
	})
}

// removeAndJoin shrinks the cluster, and lets the node join again with an empty disk.
func (f *fault) removeAndJoin() {
	n := f.victims()[0]
	f.happened("%s", n.name)
	if f.insist("removing "+n.name, func(ctx context.Context) error {
		_, err := f.operator.RemoveMember(ctx, n.name)
		return err
	}) {
		f.lastThen(n.loseDisk)
	}
}

// purge erases a key and waits, which makes every node rewrite its tables and move its Raft log.
func (f *fault) purge() {
	ctx, cancel := context.WithTimeout(context.Background(), f.Length+time.Second)
	defer cancel()
	if _, err := f.operator.Append(ctx, erasedTopic, api.Draft{Key: "secret"}); err == nil {
		f.happened("on every node")
		_, _ = f.operator.Erase(ctx, erasedTopic, "secret", client.EraseOptions{Wait: time.Minute}) // Other faults may prevent it.
	}
}
