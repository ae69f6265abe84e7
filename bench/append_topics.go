package main

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
)

// appendTopics measures large commits whose records are spread over more and more topics.
func appendTopics(h *harness) (result, error) {
	const writers = 4
	size := scaled(h.options, 5000, 50)
	var rates []figure
	for _, topics := range []int{size / 50, size / 5, size} {
		rate, err := runIsolated(h, roundTimeout, func(h *harness) (figure, error) {
			c, err := startThree(h)
			if err != nil {
				return figure{}, err
			}
			names, err := c.declareTopics(topics)
			if err != nil {
				return figure{}, err
			}
			write := func(ctx context.Context, drafts []api.Draft) error {
				for i := range drafts {
					drafts[i].Topic = names[i%topics]
				}
				_, err := c.client.Commit(ctx, api.Commit{Records: drafts})
				return err
			}
			rate, err := c.rate(h.ctx, slices.Repeat([]writer{write}, writers), size, h.runLength())
			if err != nil {
				return figure{}, err
			}
			return single(fmt.Sprintf("over %d topics", topics), "records/s", rate), c.verifyAllTopics()
		})
		if err != nil {
			return result{}, err
		}
		rates = append(rates, rate)
	}
	ratio := ratioOf("fastest over slowest", slices.MaxFunc(rates, byValue), slices.MinFunc(rates, byValue))
	return report(append(rates, ratio.atMost(2))...), nil
}

func (c *cluster) declareTopics(count int) ([]string, error) {
	names := make([]string, count)
	group, ctx := errgroup.WithContext(c.h.ctx)
	group.SetLimit(batchWriters)
	for i := range names {
		names[i] = fmt.Sprint(topic, "-", i)
		group.Go(func() error {
			_, err := c.client.DeclareTopic(ctx, names[i], api.TopicSettings{})
			return err
		})
	}
	return names, group.Wait()
}

// verifyAllTopics fails unless the topics together hold exactly what was written.
func (c *cluster) verifyAllTopics() error {
	var got, want digest
	for n := range c.taken.Load() {
		want.add(generate(nil, n))
	}
	for r, err := range c.client.Read(c.h.ctx, client.Query{}) {
		if err != nil {
			return err
		}
		got.add(r.Key, r.Value)
	}
	if got != want {
		return fmt.Errorf("the %d records that were read are not the %d that were written", got.count, want.count)
	}
	return nil
}
