package queue

import (
	"cmp"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/consumers/jobs"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/policy"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/log"
)

// Holds reports whether a token is the receipt of a delivery that is still in flight.
func Holds(c *consumers.Consumer, t consumers.Token) bool {
	j := c.Job(api.Position(t.Index))
	return t.Consumer == c.ID && j != nil && j.Receipt != 0 && j.Receipt == t.Serial
}

// ResolveReceipts returns the sorted positions of receipts. It refuses if any is no longer
// valid.
func ResolveReceipts(env *consumers.Env, c *consumers.Consumer, receipts []string) ([]api.Position, *api.Error) {
	var positions []api.Position
	var old []string
	for _, text := range receipts {
		t, err := env.DecodeToken(consumers.ReceiptToken, text)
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

// Ack finishes the jobs at these positions.
func Ack(env *consumers.Env, c *consumers.Consumer, positions []api.Position) {
	c.NoteActivity(env)
	positions = distinct(positions)
	for _, p := range positions {
		j := c.Job(p)
		if j.Redriven {
			env.Writes.Delete(c.CopyKey(p))
			continue
		}
		if c.DeadLetters > 0 { // A reset may have delivered a dead letter's record again.
			Purge(env, c, &command.DeadLetters{Positions: []api.Position{p}})
		}
		// If retention removed the record while a worker had it, it was not lost after all.
		if gap := &c.SlotsOf(j.Topic)[j.Partition].Gap; gap.From <= p && p <= gap.Through && !j.Erased {
			if gap.Records--; gap.Records == 0 {
				*gap = consumers.Gap{}
			}
		}
	}
	removeJobs(env, c, positions)
}

// removeJobs removes the jobs at these positions, which must be sorted and distinct. It replaces
// each with the next job of its key, and returns how many had none, not counting redriven jobs.
func removeJobs(env *consumers.Env, c *consumers.Consumer, positions []api.Position) (freed int) {
	if len(positions) == 0 {
		return 0
	}
	var successors []jobs.Job
	for _, p := range positions {
		if j := c.Job(p); !j.Redriven {
			if next, ok := successor(env, c, j); ok {
				successors = append(successors, next)
			} else {
				freed++
			}
		}
	}
	c.Jobs = c.Jobs.Without(positions...).With(successors...)
	return freed
}

// successor returns the next job of j's key. It searches up to LastBlocked and does not rely on
// Blocked, which is only for reports: that count drifts when records are removed or a new
// version reads other types.
func successor(env *consumers.Env, c *consumers.Consumer, j *jobs.Job) (jobs.Job, bool) {
	if j.LastBlocked <= j.Position {
		return jobs.Job{}, false
	}
	next := jobs.Job{Topic: j.Topic, Partition: j.Partition, Key: j.Key, Blocked: j.Blocked, LastBlocked: j.LastBlocked}
	if j.Placeholder {
		next.Blocked++ // The placeholder was counted as the job that it stands for.
	}
	budget := env.Budget()
	for rec, matched := range env.Scan(false, j.Behind(env.Topic(j.Topic), c.Settings.Types)) {
		if !matched {
			// A placeholder at a dead letter's position would block its redrive.
			if *budget -= log.LookupCost; budget.Spend(rec) || !env.Uses(2) || isDeadLetter(env, c, rec.Position) {
				continue
			}
		}
		next.Position, next.Blocked, next.Placeholder = rec.Position, max(next.Blocked-1, 0), !matched
		if c.Job(rec.Position) == nil && c.RetryAt(env.Rows, j.Topic, j.Partition, true, rec.Position) == nil { // Otherwise it is already a redriven job.
			return next, true
		}
	}
	return next, false
}

// maxNackCopyBytes bounds the records that one nack copies to the dead letters.
const maxNackCopyBytes = 2 * api.MaxPageBytes

// Nack takes back the jobs at these positions, for a retry or as dead letters.
func Nack(env *consumers.Env, c *consumers.Consumer, positions []api.Position, req *command.Nack) *api.Error {
	var dead []api.Position
	copied := 0
	returned := copyJobs(c, positions)
	for i := range returned {
		j := &returned[i]
		if req.Unstarted {
			j.Withdraw()
			j.Attempts--
			continue
		}
		delay := policy.Backoff(c.Settings.Backoff, j.Attempts)
		if req.Delay != nil {
			delay = *req.Delay
		}
		if size, isDead := fail(env, c, j, req.Error, req.Transient, delay); isDead {
			dead, copied = append(dead, j.Position), copied+size
		}
		if copied > maxNackCopyBytes && env.Uses(2) {
			return validate.TooLarge("receipts", copied, maxNackCopyBytes, "bytes of new dead letters in one nack")
		}
	}
	c.Jobs = c.Jobs.With(returned...)
	removeJobs(env, c, dead)
	return nil
}

// copyJobs returns copies of the jobs at these positions, for the caller to change and put back.
func copyJobs(c *consumers.Consumer, positions []api.Position) []jobs.Job {
	copies := make([]jobs.Job, len(positions))
	for i, p := range positions {
		copies[i] = *c.Job(p)
	}
	return copies
}

// fail takes a job from its worker. If that makes it a dead letter, fail returns true and the
// size of the copied record. A job whose record was erased ends too, and leaves no letter or error.
func fail(env *consumers.Env, c *consumers.Consumer, j *jobs.Job, text string, transient bool, delay time.Duration) (size int, dead bool) {
	if j.Erased {
		return 0, true
	}
	if j.Withdraw(); delay > 0 || env.Uses(2) {
		j.Due = env.Now.Add(delay)
	}
	c.LastError = cmp.Or(text, c.LastError)
	if !transient {
		j.Strikes++
	}
	if transient || j.Strikes < c.Settings.MaxAttempts {
		return 0, false
	}
	return addDeadLetter(env, c, j, cmp.Or(text, "it was returned without an error"))
}

// Extend gives the jobs at these positions more time.
func Extend(env *consumers.Env, c *consumers.Consumer, positions []api.Position, timeout time.Duration) {
	extended := copyJobs(c, positions)
	for i := range extended {
		extended[i].Due = env.Now.Add(cmp.Or(timeout, c.Settings.AckTimeout))
	}
	c.Jobs = c.Jobs.With(extended...)
}

// maxExpired bounds the dead letters that one call of Expire makes, since each copies a record.
const maxExpired = 256

const timedOut = "it was not acknowledged in time"

// Expire takes overdue jobs from their workers. In format 1 it also ends back-offs.
func Expire(env *consumers.Env, c *consumers.Consumer) {
	var dead []api.Position
	var expired []jobs.Job
	for overdue := range c.Jobs.Where(func(t jobs.Totals) bool { return t.Due.Due(env.Now) }) {
		if len(dead) == maxExpired {
			break
		}
		expired = append(expired, *overdue)
		switch j := &expired[len(expired)-1]; {
		case j.Receipt == 0:
			j.Due = 0
		case j.TimeoutExempt && !j.Erased:
			j.ExemptTimeouts++
			fail(env, c, j, timedOut, true, 0)
		default:
			if _, isDead := fail(env, c, j, timedOut, false, 0); isDead {
				dead = append(dead, j.Position)
			}
		}
	}
	c.Jobs = c.Jobs.With(expired...)
	removeJobs(env, c, dead)
}
