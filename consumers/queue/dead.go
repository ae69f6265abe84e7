package queue

import (
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/wire"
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
	var list wire.Records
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
func DeadLetters(env *consumers.Env, c *consumers.Consumer, after api.Position, limit int) wire.DeadLetterList {
	// The consumer's ID is a serial too, below those of its letters. It keeps AsOf above 0.
	list := wire.DeadLetterList{Total: c.DeadLetters, AsOf: max(c.LastLetter, uint64(c.ID))}
	bytes := 0
	for position, d := range c.Letters(env, after) {
		rec, _ := c.Copy(env, position)
		if list.More = (log.Size{Records: limit}).Full(len(list.DeadLetters), bytes, &rec); list.More {
			break
		}
		bytes += len(rec.Body)
		list.DeadLetters = append(list.DeadLetters, wire.DeadLetter{Attempts: d.Attempts, Error: d.Error, Time: time.UnixMilli(d.Time).UTC(), Record: rec})
	}
	return list
}

// takeDead removes the dead letters that req names from the list, and returns them as jobs.
func takeDead(env *consumers.Env, c *consumers.Consumer, req *wire.DeadLettersRequest) (jobs []consumers.Job) {
	take := func(p api.Position, d consumers.Letter) {
		if req.AsOf == 0 || d.Serial <= req.AsOf {
			jobs = append(jobs, consumers.Job{Position: p, Topic: d.Topic, Partition: d.Partition, Key: d.Key, Redriven: true})
			env.Writes.Delete(c.LetterKey(p))
			c.DeadLetters--
		}
	}
	if req.Positions == nil {
		for p, d := range c.Letters(env, 0) {
			take(p, d)
		}
	}
	for _, p := range distinct(req.Positions) {
		if value, ok := env.Rows.Get(c.LetterKey(p)); ok {
			take(p, store.Decode[consumers.Letter](value))
		}
	}
	return jobs
}

// Purge deletes dead letters, and returns how many there were.
func Purge(env *consumers.Env, c *consumers.Consumer, req *wire.DeadLettersRequest) int {
	jobs := takeDead(env, c, req)
	for _, j := range jobs {
		env.Writes.Delete(c.CopyKey(j.Position))
	}
	return len(jobs)
}

// Redrive gives dead letters a new set of attempts, and returns how many there were.
func Redrive(env *consumers.Env, c *consumers.Consumer, req *wire.DeadLettersRequest) int {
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
