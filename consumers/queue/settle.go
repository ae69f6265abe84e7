package queue

import (
	"cmp"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/log"
)

// Holds reports whether a token is the receipt of a delivery that is still out.
func Holds(c *consumers.Consumer, t consumers.Token) bool {
	j := c.Job(api.Position(t.Index))
	return t.Consumer == c.ID && j != nil && j.Receipt != 0 && j.Receipt == t.Serial
}

// Delivered returns the positions that receipts name, unless one is old.
func Delivered(env *consumers.Env, c *consumers.Consumer, receipts []string) ([]api.Position, *api.Error) {
	var positions []api.Position
	var old []string
	for _, text := range receipts {
		t, err := env.Open(consumers.ReceiptToken, text)
		switch {
		case err != nil:
			return nil, err
		case Holds(c, t):
			positions = append(positions, api.Position(t.Index))
		default:
			old = append(old, text)
		}
	}
	if old != nil {
		return nil, consumers.Fenced(nil, old)
	}
	return distinct(positions), nil
}

func distinct(positions []api.Position) []api.Position {
	return slices.Compact(slices.Sorted(slices.Values(positions)))
}

// Ack ends the jobs at these positions.
func Ack(env *consumers.Env, c *consumers.Consumer, positions []api.Position) {
	c.Touch(env)
	positions = distinct(positions)
	for _, p := range positions {
		j := c.Job(p)
		if j.Redriven {
			env.Writes.Delete(c.CopyKey(p))
			continue
		}
		if c.DeadLetters > 0 { // A reset may have sent a dead letter's record again.
			Purge(env, c, &command.DeadLetters{Positions: []api.Position{p}})
		}
		// A record that retention took from under its worker was not lost after all.
		if gap := &c.SlotsOf(j.Topic)[j.Partition].Gap; gap.From <= p && p <= gap.Through {
			if gap.Records--; gap.Records == 0 {
				*gap = consumers.Gap{}
			}
		}
	}
	settle(env, c, positions)
}

// settle removes the jobs at these positions, which are sorted and distinct, and
// puts each one's successor by key in its place. It returns how many fresh jobs had none.
func settle(env *consumers.Env, c *consumers.Consumer, positions []api.Position) (freed int) {
	if len(positions) == 0 {
		return 0
	}
	var successors []consumers.Job
	for _, p := range positions {
		if j := c.Job(p); !j.Redriven {
			if next, ok := successor(env, c, j); ok {
				successors = append(successors, next)
			} else {
				freed++
			}
		}
	}
	c.Jobs = slices.DeleteFunc(c.Jobs, func(j consumers.Job) bool {
		found := len(positions) > 0 && positions[0] == j.Position
		if found {
			positions = positions[1:]
		}
		return found
	})
	if successors != nil {
		c.Jobs = append(c.Jobs, successors...)
		sortJobs(c)
	}
	return freed
}

// successor goes by Newest. Behind is only a figure for reports: it drifts when
// records are removed, or a new version reads other types.
func successor(env *consumers.Env, c *consumers.Consumer, j *consumers.Job) (consumers.Job, bool) {
	if j.Newest <= j.Position {
		return consumers.Job{}, false
	}
	next := consumers.Job{Topic: j.Topic, Partition: j.Partition, Key: j.Key, Behind: j.Behind, Newest: j.Newest}
	if j.Bookmark {
		next.Behind++ // It was counted as the job that it stands in for.
	}
	budget := env.Budget()
	for rec, matched := range env.Scan(false, log.Range{Topic: env.Topic(j.Topic), After: j.Position, Through: j.Newest, Key: j.Key, Types: c.Settings.Types}) {
		if !matched {
			// A bookmark at a dead letter's position would be in the way of its redrive.
			if *budget -= log.LeapCost; budget.Spend(rec) || !env.Uses(2) || isLetter(env, c, rec.Position) {
				continue
			}
		}
		next.Position, next.Behind, next.Bookmark = rec.Position, max(next.Behind-1, 0), !matched
		if c.Job(rec.Position) == nil && c.RetryAt(env, j.Topic, j.Partition, true, rec.Position) == nil { // Otherwise it is a job already, redriven.
			return next, true
		}
	}
	return next, false
}

// maxBuriedBytes bounds what one nack copies to the dead letters.
const maxBuriedBytes = 2 * api.MaxPageBytes

// Nack returns the jobs at these positions.
func Nack(env *consumers.Env, c *consumers.Consumer, positions []api.Position, req *command.Nack) *api.Error {
	var dead []api.Position
	buried := 0
	for _, p := range positions {
		j := c.Job(p)
		if req.Unstarted {
			j.Withdraw()
			j.Attempts--
			continue
		}
		delay := c.Backoff(j.Attempts)
		if req.Delay != nil {
			delay = *req.Delay
		}
		if fail(env, c, j, req.Error, req.Transient, delay) {
			rec, _ := record(env, c, j)
			dead, buried = append(dead, p), buried+len(rec.Body)
		}
		if buried > maxBuriedBytes && env.Uses(2) {
			return validate.TooLarge("receipts", buried, maxBuriedBytes, "bytes of new dead letters in one nack")
		}
	}
	settle(env, c, dead)
	return nil
}

// fail takes a job from its worker, and reports whether it became a dead letter.
func fail(env *consumers.Env, c *consumers.Consumer, j *consumers.Job, text string, transient bool, delay time.Duration) bool {
	if j.Withdraw(); delay > 0 || env.Uses(2) {
		j.Due = env.Now.Add(delay)
	}
	c.LastError = cmp.Or(text, c.LastError)
	if transient {
		return false
	}
	j.Strikes++
	return j.Strikes >= c.Settings.MaxAttempts && bury(env, c, j, cmp.Or(text, "it was returned without an error"))
}

// Extend gives the jobs at these positions more time.
func Extend(env *consumers.Env, c *consumers.Consumer, positions []api.Position, timeout time.Duration) {
	for _, p := range positions {
		c.Job(p).Due = env.Now.Add(cmp.Or(timeout, c.Settings.AckTimeout))
	}
}

// maxExpired bounds one step, since each job may copy a record to the dead letters.
const maxExpired = 256

const timedOut = "it was not acknowledged in time"

// Expire takes overdue jobs from their workers. In format 1 it also ends back-offs.
func Expire(env *consumers.Env, c *consumers.Consumer) {
	var dead []api.Position
	for i := range c.Jobs {
		switch j := &c.Jobs[i]; {
		case !j.Due.Due(env.Now) || len(dead) == maxExpired:
		case j.Receipt == 0:
			j.Due = 0
		case j.Excusable:
			j.Excused++
			fail(env, c, j, timedOut, true, 0)
		case fail(env, c, j, timedOut, false, 0):
			dead = append(dead, j.Position)
		}
	}
	settle(env, c, dead)
}
