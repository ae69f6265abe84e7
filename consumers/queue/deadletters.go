package queue

import (
	"iter"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/consumers/jobs"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/jsonform"
	"github.com/logd/logd/internal/protocol/access"
	"github.com/logd/logd/internal/protocol/reads"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

func isDeadLetter(env *consumers.Env, c *consumers.Consumer, p api.Position) bool {
	_, found := env.Rows.Get(c.LetterKey(p))
	return found
}

// addDeadLetter makes a dead letter of a job, and returns its record's size. It returns false if
// the record is gone.
func addDeadLetter(env *consumers.Env, c *consumers.Consumer, j *jobs.Job, text string) (size int, added bool) {
	rec, held := record(env, c, j)
	if !held {
		return 0, false
	}
	if rec.IsStub() && !j.Redriven { // A redriven job's copy is listed already.
		env.Writes.Set(env.Topic(j.Topic).StubCopyKey(log.StubCopy{Position: j.Position, Consumer: uint64(c.ID)}), nil)
	}
	if !isDeadLetter(env, c, j.Position) { // It can already be one, after a reset.
		c.DeadLetters++
	}
	if env.Uses(2) {
		c.LastLetter = env.Serial()
	}
	env.Writes.Set(c.CopyKey(j.Position), jobs.EncodeCopy(&rec))
	key, keyBase64 := jsonform.SplitKey(j.Key)
	env.Writes.Set(c.LetterKey(j.Position), store.Encode(jobs.DeadLetter{
		Topic: j.Topic, Partition: j.Partition, Key: key, KeyBase64: keyBase64, Attempts: j.Attempts, Error: text, Time: env.Time, Serial: c.LastLetter,
	}))
	return rec.Size(), true
}

// DeadLetters lists the dead letters after a position.
func DeadLetters(env *consumers.Env, c *consumers.Consumer, after api.Position, limit int) reads.DeadLetterList {
	// AsOf must be above 0. The consumer's ID is a serial that is below those of all its dead
	// letters.
	list := reads.DeadLetterList{Total: c.DeadLetters, AsOf: max(c.LastLetter, uint64(c.ID))}
	bytes := 0
	for position, d := range c.Letters(env.Rows, after) {
		rec, _ := c.Copy(env.Rows, position)
		if list.More = (log.PageLimit{Records: limit}).Full(len(list.DeadLetters), bytes, &rec); list.More {
			break
		}
		bytes += rec.Size()
		rec, held := env.WholeCopy(&rec)
		if !held {
			continue
		}
		list.DeadLetters = append(list.DeadLetters, reads.DeadLetter{Attempts: d.Attempts, Error: d.Error, Time: time.UnixMilli(d.Time).UTC(), Record: rec})
	}
	return list
}

// selected yields the dead letters that req selects, except those that are being erased with
// their topic.
func selected(env *consumers.Env, c *consumers.Consumer, req *command.DeadLetters) iter.Seq2[api.Position, jobs.DeadLetter] {
	return func(yield func(api.Position, jobs.DeadLetter) bool) {
		topicOf := c.TopicsOfCopies(env.Rows)
		wanted := func(p api.Position, d jobs.DeadLetter) bool {
			return (req.AsOf == 0 || d.Serial <= req.AsOf) && (len(c.Erasing) == 0 || !c.AwaitsErasure(topicOf(d.Topic, p), p))
		}
		if req.Positions == nil {
			for p, d := range c.Letters(env.Rows, 0) {
				if wanted(p, d) && !yield(p, d) {
					return
				}
			}
		}
		for _, p := range distinct(req.Positions) {
			if d, ok := store.Lookup[jobs.DeadLetter](env.Rows, c.LetterKey(p)); ok && wanted(p, d) && !yield(p, d) {
				return
			}
		}
	}
}

// CheckRights refuses a request that selects a dead letter from a former topic which the
// patterns do not cover. The error omits the topic's name, which the caller may have no right to
// know.
func CheckRights(env *consumers.Env, c *consumers.Consumer, req *command.DeadLetters, patterns []string) *api.Error {
	if len(c.FormerVersions) == 0 {
		return nil
	}
	topicOf := c.TopicsOfCopies(env.Rows)
	for p, d := range selected(env, c, req) {
		if !access.Covers(patterns, topicOf(d.Topic, p)) {
			return api.ErrForbidden.Errorf("%s has dead letters of a former topic that the token lacks the admin right on; name the others by position, or use a token that has it", c.Key)
		}
	}
	return nil
}

// takeDeadLetters removes the selected dead letters from the list, and returns them as jobs.
func takeDeadLetters(env *consumers.Env, c *consumers.Consumer, req *command.DeadLetters) (taken []jobs.Job) {
	for p, d := range selected(env, c, req) {
		key, _ := jsonform.JoinKey(d.Key, d.KeyBase64) // SplitKey made them.
		taken = append(taken, jobs.Job{Position: p, Topic: d.Topic, Partition: d.Partition, Key: key, Redriven: true})
		env.Writes.Delete(c.LetterKey(p))
		c.DeadLetters--
	}
	return taken
}

// Purge deletes dead letters, and returns how many there were.
func Purge(env *consumers.Env, c *consumers.Consumer, req *command.DeadLetters) int {
	taken := takeDeadLetters(env, c, req)
	for _, j := range taken {
		env.Writes.Delete(c.CopyKey(j.Position))
	}
	return len(taken)
}

// Redrive gives dead letters a new set of attempts, and returns how many there were.
func Redrive(env *consumers.Env, c *consumers.Consumer, req *command.DeadLetters) int {
	taken := takeDeadLetters(env, c, req)
	var redriven []jobs.Job
	for _, j := range taken {
		if c.Job(j.Position) != nil || c.RetryAt(env.Rows, j.Topic, j.Partition, false, j.Position) != nil {
			env.Writes.Delete(c.CopyKey(j.Position)) // A reset has already made it a job again.
		} else {
			redriven = append(redriven, j)
		}
	}
	c.Jobs = c.Jobs.With(redriven...)
	return len(taken)
}
