package fsm

import (
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/log"
)

// missingTimers reports whether c is a saga that reads a topic of timers which does not exist.
func (s *state) missingTimers(c *consumers.Consumer) bool {
	name := consumers.TimersTopic(c.Key)
	return slices.Contains(c.Settings.Topics, name) && s.log.Named(name) == nil
}

// createTimers creates the topic for the timers of a saga that has just been declared. Its
// partitions keep the saga's lanes as they are.
func (s *state) createTimers(key api.ConsumerKey) {
	c, missing := s.consumers.Find(key)
	if missing != nil || !s.missingTimers(c) {
		return
	}
	partitions := api.DefaultPartitions
	if i := slices.IndexFunc(c.Sources, func(s consumers.Source) bool { return s.Partitions > 0 }); i >= 0 {
		partitions = c.Sources[i].Partitions
	}
	name := consumers.TimersTopic(key)
	s.log.Create(log.TopicID(s.serial()), name, partitions, log.Settings{Kind: api.Events, UntilConsumed: true})
	s.created = append(s.created, name)
}
