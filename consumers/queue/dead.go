package queue

import (
	"iter"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/access"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/reads"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

func isLetter(env *consumers.Env, c *consumers.Consumer, p api.Position) bool {
	_, found := env.Rows.Get(c.LetterKey(p))
	return found
}

// bury makes a dead letter of a job, unless its record is gone.
func bury(env *consumers.Env, c *consumers.Consumer, j *consumers.Job, text string) bool {
	rec, held := record(env, c, j)
	if !held {
		return false
	}
	var list encoded.Records
	list.Append(&rec)
	if !isLetter(env, c, j.Position) { // It can be, after a reset.
		c.DeadLetters++
	}
	if env.Uses(2) {
		c.LastLetter = env.Serial()
	}
	env.Writes.Set(c.CopyKey(j.Position), list.Bytes())
	env.Writes.Set(c.LetterKey(j.Position), store.Encode(consumers.Letter{
		Topic: j.Topic, Partition: j.Partition, Key: j.Key, Attempts: j.Attempts, Error: text, Time: env.Time, Serial: c.LastLetter,
	}))
	return true
}

// DeadLetters lists the dead letters after a position.
func DeadLetters(env *consumers.Env, c *consumers.Consumer, after api.Position, limit int) reads.DeadLetterList {
	// The consumer's ID is a serial too, below those of its letters. It keeps AsOf above 0.
	list := reads.DeadLetterList{Total: c.DeadLetters, AsOf: max(c.LastLetter, uint64(c.ID))}
	bytes := 0
	for position, d := range c.Letters(env, after) {
		rec, _ := c.Copy(env, position)
		if list.More = (log.Size{Records: limit}).Full(len(list.DeadLetters), bytes, &rec); list.More {
			break
		}
		bytes += len(rec.Body)
		list.DeadLetters = append(list.DeadLetters, reads.DeadLetter{Attempts: d.Attempts, Error: d.Error, Time: time.UnixMilli(d.Time).UTC(), Record: rec})
	}
	return list
}

// named yields the dead letters that req names. Those of a deleted topic are as good as gone.
func named(env *consumers.Env, c *consumers.Consumer, req *command.DeadLetters) iter.Seq2[api.Position, consumers.Letter] {
	return func(yield func(api.Position, consumers.Letter) bool) {
		topicOf := c.TopicsOfCopies(env)
		wanted := func(p api.Position, d consumers.Letter) bool {
			return (req.AsOf == 0 || d.Serial <= req.AsOf) && (len(c.Erasing) == 0 || !c.AwaitsErasure(topicOf(d.Topic, p), p))
		}
		if req.Positions == nil {
			for p, d := range c.Letters(env, 0) {
				if wanted(p, d) && !yield(p, d) {
					return
				}
			}
		}
		for _, p := range distinct(req.Positions) {
			if value, ok := env.Rows.Get(c.LetterKey(p)); ok {
				if d := store.Decode[consumers.Letter](value); wanted(p, d) && !yield(p, d) {
					return
				}
			}
		}
	}
}

// CheckRights refuses a request that names a dead letter of a former topic which the
// patterns do not cover. It does not name the topic, which the caller may not know.
func CheckRights(env *consumers.Env, c *consumers.Consumer, req *command.DeadLetters, patterns []string) *api.Error {
	if len(c.Former) == 0 {
		return nil
	}
	topicOf := c.TopicsOfCopies(env)
	for p, d := range named(env, c, req) {
		if !access.Covers(patterns, topicOf(d.Topic, p)) {
			return api.ErrForbidden.Errorf("%s has dead letters of a former topic that the token lacks the admin right on; name the others by position, or use a token that has it", c.Key)
		}
	}
	return nil
}

// takeDead removes the dead letters that req names from the list, and returns them as jobs.
func takeDead(env *consumers.Env, c *consumers.Consumer, req *command.DeadLetters) (jobs []consumers.Job) {
	for p, d := range named(env, c, req) {
		jobs = append(jobs, consumers.Job{Position: p, Topic: d.Topic, Partition: d.Partition, Key: d.Key, Redriven: true})
		env.Writes.Delete(c.LetterKey(p))
		c.DeadLetters--
	}
	return jobs
}

// Purge deletes dead letters, and returns how many there were.
func Purge(env *consumers.Env, c *consumers.Consumer, req *command.DeadLetters) int {
	jobs := takeDead(env, c, req)
	for _, j := range jobs {
		env.Writes.Delete(c.CopyKey(j.Position))
	}
	return len(jobs)
}

// Redrive gives dead letters a new set of attempts, and returns how many there were.
func Redrive(env *consumers.Env, c *consumers.Consumer, req *command.DeadLetters) int {
	jobs := takeDead(env, c, req)
	known := len(c.Jobs)
	for _, j := range jobs {
		if consumers.FindJob(c.Jobs[:known], j.Position) != nil || c.RetryAt(env, j.Topic, j.Partition, false, j.Position) != nil {
			env.Writes.Delete(c.CopyKey(j.Position)) // A reset has sent it again already.
		} else {
			c.Jobs = append(c.Jobs, j)
		}
	}
	sortJobs(c)
	return len(jobs)
}
