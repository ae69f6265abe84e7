package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/sys/wait"
)

// costlyConditions makes commits whose conditions would have to scan the whole topic, were it
// not for the index of types.
func costlyConditions(h *harness) (result, error) {
	const tags = 32
	c, err := startCluster(h, 3, api.TopicSettings{})
	if err != nil {
		return result{}, err
	}
	tag := func(n int) []string { return []string{fmt.Sprint("c", n%tags)} }
	tagged := func(ctx context.Context, drafts []api.Draft) error {
		for i := range drafts {
			drafts[i].Type, drafts[i].Tags = "common", tag(int(numberOf(drafts[i].Value)))
		}
		return c.write(ctx, drafts)
	}
	if err := c.fill(h.ctx, tagged, scaled[int64](h.options, 4_750_000, 10_000)); err != nil {
		return result{}, err
	}
	rare := []string{"rare"}
	var byTag [][]api.Condition
	for i := range 128 {
		byTag = append(byTag, []api.Condition{{Topic: topic, Tags: tag(i), Types: rare}})
	}
	var byKey []api.Condition
	for _, key := range keys[:scaled(h.options, api.MaxCommitConditions, 100)] {
		byKey = append(byKey, api.Condition{Topic: topic, Key: key, Types: rare})
	}
	many, manyErr := c.appendBesideConditions("128 commits on a tag and a type", byTag)
	one, oneErr := c.appendBesideConditions("one on 10,000 keys and a type", [][]api.Condition{byKey})
	if err := errors.Join(manyErr, oneErr); err != nil {
		return result{}, err
	}
	for _, n := range c.Nodes {
		if !n.Running() {
			return result{}, errors.New("a node has stopped")
		}
	}
	return report(slices.Concat(many, one)...), c.verify()
}

// appendBesideConditions times small appends while it makes one commit for each list of
// conditions, all at once. Every commit must succeed.
func (c *cluster) appendBesideConditions(name string, lists [][]api.Condition) ([]figure, error) {
	other, err := c.connect()
	if err != nil {
		return nil, err
	}
	const interval = 5 * time.Millisecond
	stop := c.pace(c.h, c.write, 1, interval)
	start := time.Now()
	group, ctx := errgroup.WithContext(c.h.ctx)
	for _, conditions := range lists {
		group.Go(func() error {
			drafts := c.next(1)
			drafts[0].Topic = topic
			_, err := other.Commit(ctx, api.Commit{Records: drafts, Conditions: conditions})
			return err
		})
	}
	err = group.Wait()
	took := time.Since(start)
	err = errors.Join(err, wait.For(c.h.ctx, 20*interval))
	latencies := latenciesOf(stop())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return []figure{
		single(name+": slowest append", "ms", slices.Max(latencies)).under(250),
		single(name+": done after", "ms", milliseconds(took)).under(1000),
	}, nil
}
