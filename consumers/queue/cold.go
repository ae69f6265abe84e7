package queue

import (
	"cmp"
	"slices"

	"github.com/logd/logd/consumers"
	"github.com/logd/logd/consumers/jobs"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/log"
)

// ReadsCold reports whether any of a queue's topics has cold records.
func ReadsCold(env *consumers.Env, c *consumers.Consumer) bool {
	return slices.ContainsFunc(c.Sources, func(s consumers.Source) bool {
		t := env.Topic(s.Topic)
		return t != nil && t.Cold.Records > 0
	})
}

// ReadNextCold reads the cold records that [Receive] is likely to deliver next. A node does so before
// it proposes the command, so that jobs spend no attempts while the archive is away.
func ReadNextCold(env *consumers.Env, c *consumers.Consumer, req *command.Receive) {
	read := func(j *jobs.Job) {
		if rec, held := record(env, c, j); held {
			env.WholeCopy(&rec)
		}
	}
	l, left := newCapacity(env, c, req), cmp.Or(req.Limit, 1)+req.Ahead
	for j := range c.Jobs.Where(anyReady) {
		if l.ready(j) {
			read(j)
			if left--; left == 0 {
				return
			}
		}
	}
	if j := c.DueRetry(env.Rows, env.Now, !l.noSuspect); j != nil {
		read(j)
	}
	cold := c.Ranges(env, func(p consumers.SlotRef) log.Window {
		return log.Window{After: p.Frontier, Through: p.Topic.Cold.Through}
	})
	env.Page(cold, false, log.PageLimit{Records: left}, nil)
}
