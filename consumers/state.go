package consumers

import (
	"fmt"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/policy"
)

// Halt returns why the consumer is waiting for an operator, or nil. If there are several causes,
// it returns the one whose remedy has the widest effect.
func (c *Consumer) Halt(env *Env) *api.Halt {
	if c.Diverged != nil {
		return new(c.Diverged.Halt)
	}
	for _, s := range c.Sources {
		if s.Loss != nil {
			return &api.Halt{Reason: api.HaltGap, Topic: s.Name, Position: s.Loss.Through, Error: fmt.Sprintf("topic %q was deleted or replaced", s.Name)}
		}
	}
	var gap, poison *api.Halt
	for i := range c.unusualSlots() {
		p := c.slotRef(env, i)
		at := func(reason api.HaltReason, position api.Position, text string) *api.Halt {
			return &api.Halt{Reason: reason, Topic: p.Source.Name, Partition: p.Partition, Position: position, Error: text}
		}
		switch {
		case p.Unset:
			return at(api.HaltNoCheckpoint, 0, "it was declared without a start")
		case gap == nil && p.Gap.Records > 0:
			gap = at(api.HaltGap, p.Gap.From, fmt.Sprintf("records from position %d through %d were removed before it read them", p.Gap.From, p.Gap.Through))
		case p.Failure.Poison && (poison == nil || p.Failure.Position < poison.Position):
			poison = at(api.HaltPoison, p.Failure.Position, p.Failure.Error)
		}
	}
	switch {
	case gap != nil:
		return gap
	case c.IsQueue() && c.DeadLetters >= c.Settings.MaxDeadLetters:
		return &api.Halt{Reason: api.HaltDeadLetters, Error: fmt.Sprintf("it has %d dead letters, and max_dead_letters is %d", c.DeadLetters, c.Settings.MaxDeadLetters)}
	}
	return poison
}

// State returns what the consumer is doing.
func (c *Consumer) State(env *Env) api.State {
	switch {
	case c.Paused:
		return api.Paused
	case c.Halt(env) != nil:
		return api.Halted
	case c.Rebuild != nil:
		return api.Rebuilding
	}
	return api.Running
}

// Delivering reports whether the consumer's state allows records to be delivered.
func (c *Consumer) Delivering(env *Env) bool {
	return !c.Paused && c.Hold.Serial == 0 && c.Role != Stopped && !c.awaitsClear() && c.Halt(env) == nil
}

// WrongState returns an error that gives the consumer's state and how to leave it.
func (c *Consumer) WrongState(env *Env, format string, args ...any) *api.Error {
	return policy.WrongState(fmt.Sprintf(format, args...), c.Key, c.State(env), c.Halt(env))
}

// Pause stops deliveries.
func (c *Consumer) Pause(env *Env) {
	if !c.Paused {
		c.Paused, c.Barrier = true, env.Serial()
	}
	c.PausedByRestore = false
}

// PauseForRestore pauses a consumer after a restore, unless it is paused already.
func (c *Consumer) PauseForRestore(env *Env) {
	if !c.Paused {
		c.Pause(env)
		c.PausedByRestore = true
	}
}

func (c *Consumer) endPause() { c.Paused, c.PausedByRestore = false, false }

// Drained reports whether all work delivered before the last pause or rebuild has ended.
func (c *Consumer) Drained() bool {
	return c.OldLeasesUntil == 0 && !slices.ContainsFunc(c.Instances, func(in Instance) bool { return in.Barrier != c.Barrier }) &&
		c.Jobs.Totals().InFlight == 0
}

// Resume ends a pause or, if there is none, tries poison records again.
func (c *Consumer) Resume(env *Env) *api.Error {
	if c.Paused {
		c.endPause()
		return nil
	}
	if halt := c.Halt(env); halt != nil && halt.Reason != api.HaltPoison {
		return c.WrongState(env, "cannot resume")
	}
	for i := range c.Slots {
		if f := &c.Slots[i].Failure; f.Poison {
			*f = Failure{Position: f.Position, Failures: policy.Failures{Error: f.Error}}
		}
	}
	return nil
}
