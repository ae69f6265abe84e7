package queue

import (
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/wire"
	"github.com/logd/logd/log"
)

// A dead letter is two rows: a small one that lists it, and a copy of its record,
// which outlives the topic's retention. A redrive turns the first into a job, and
// leaves the second until that job is acknowledged.
const (
	deadLetters = iota
	deadRecords
)

func deadKey(c *consumers.Consumer, list uint64, p api.Position) []byte {
	return store.DeadLetters.Key(uint64(c.ID), list, uint64(p))
}

type deadLetter struct {
	Topic     log.TopicID `json:"topic"`
	Partition int         `json:"partition"`
	Key       string      `json:"key,omitzero"`
	Attempts  int         `json:"attempts"`
	Error     string      `json:"error"`
	Time      int64       `json:"time"`
}

func deadRecord(env *consumers.Env, c *consumers.Consumer, p api.Position) (wire.Record, bool) {
	value, ok := env.Rows.Get(deadKey(c, deadRecords, p))
	if !ok {
		return wire.Record{}, false
	}
	if list, err := wire.ParseRecords(value); err == nil {
		for rec := range list.All() {
			return *rec, true
		}
	}
	store.Corrupt("dead letter %d of %s is malformed", p, c.Key)
	return wire.Record{}, false
}

// bury makes a dead letter of a job, unless its record is gone.
func bury(env *consumers.Env, c *consumers.Consumer, j *consumers.Job, text string) bool {
	rec, held := record(env, c, j)
	if !held {
		return false
	}
	var list wire.Records
	list.Append(&rec)
	if _, again := env.Rows.Get(deadKey(c, deadLetters, j.Position)); !again { // It can be, after a reset.
		c.DeadLetters++
	}
	env.Writes.Set(deadKey(c, deadRecords, j.Position), list.Bytes())
	env.Writes.Set(deadKey(c, deadLetters, j.Position), store.Encode(deadLetter{j.Topic, j.Partition, j.Key, j.Attempts, text, env.Time}))
	return true
}

// DeadLetters lists the dead letters after a position.
func DeadLetters(env *consumers.Env, c *consumers.Consumer, after api.Position, limit int) wire.DeadLetterList {
	var list wire.DeadLetterList
	bytes := 0
	for key, value := range env.Rows.Rows(deadKey(c, deadLetters, min(after, log.End)+1), deadKey(c, deadRecords, 0)) {
		d := store.Decode[deadLetter](value)
		rec, _ := deadRecord(env, c, api.Position(store.LastNumber(key)))
		if list.More = (log.Size{Records: limit}).Full(len(list.DeadLetters), bytes, &rec); list.More {
			break
		}
		bytes += len(rec.Body)
		list.DeadLetters = append(list.DeadLetters, wire.DeadLetter{Attempts: d.Attempts, Error: d.Error, Time: time.UnixMilli(d.Time).UTC(), Record: rec})
	}
	return list
}

// takeDead removes the dead letters at these positions from the list, or all if
// positions is nil, and returns them as jobs.
func takeDead(env *consumers.Env, c *consumers.Consumer, positions []api.Position) (jobs []consumers.Job) {
	take := func(p api.Position, value []byte) {
		d := store.Decode[deadLetter](value)
		jobs = append(jobs, consumers.Job{Position: p, Topic: d.Topic, Partition: d.Partition, Key: d.Key, Redriven: true})
		env.Writes.Delete(deadKey(c, deadLetters, p))
		c.DeadLetters--
	}
	if positions == nil {
		for key, value := range env.Rows.Rows(deadKey(c, deadLetters, 0), deadKey(c, deadRecords, 0)) {
			take(api.Position(store.LastNumber(key)), value)
		}
	}
	for _, p := range distinct(positions) {
		if value, ok := env.Rows.Get(deadKey(c, deadLetters, p)); ok {
			take(p, value)
		}
	}
	return jobs
}

// Purge deletes dead letters, and returns how many there were.
func Purge(env *consumers.Env, c *consumers.Consumer, positions []api.Position) int {
	jobs := takeDead(env, c, positions)
	for _, j := range jobs {
		env.Writes.Delete(deadKey(c, deadRecords, j.Position))
	}
	return len(jobs)
}

// Redrive gives dead letters a new set of attempts, and returns how many there were.
func Redrive(env *consumers.Env, c *consumers.Consumer, positions []api.Position) int {
	jobs := takeDead(env, c, positions)
	known := len(c.Jobs)
	for _, j := range jobs {
		if consumers.FindJob(c.Jobs[:known], j.Position) != nil { // A reset has sent it again already.
			env.Writes.Delete(deadKey(c, deadRecords, j.Position))
		} else {
			c.Jobs = append(c.Jobs, j)
		}
	}
	sortJobs(c)
	return len(jobs)
}
