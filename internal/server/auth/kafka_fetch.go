package auth

import (
	"slices"

	"github.com/logd/logd/internal/protocol/wire"
)

// Kafka answers each partition by itself, so these rules mark the forbidden ones in a copy of the
// request, and let the others through.
func init() {
	rules[wire.KafkaFetch.Op] = rule{before: func(c *call) error {
		req := *c.In.(*wire.FetchRequest)
		req.Topics, c.In = slices.Clone(req.Topics), &req
		for i, t := range req.Topics {
			if err := c.need(wire.RightRead, t.Name); err != nil {
				req.Topics[i].Refused = err
			}
		}
		return nil
	}}
	rules[wire.KafkaOffsets.Op] = rule{before: func(c *call) error {
		queries := slices.Clone(c.In.(*wire.OffsetsRequest).Queries)
		for i, q := range queries {
			queries[i].Refused = c.need(wire.RightRead, q.Topic)
		}
		c.In = &wire.OffsetsRequest{Queries: queries}
		return nil
	}}
}
