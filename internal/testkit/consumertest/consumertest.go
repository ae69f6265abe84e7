// Package consumertest runs one consumer on an in-memory store, for the tests of
// packages consumers and queue. It calls their operations in the order that package fsm
// does, and reloads the consumer from the store after each, so a test also fails if
// something is not saved.
package consumertest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/consumers/queue"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/log"
)

// Topic is the name of the topic that the consumer reads.
const Topic = "t"

// State is a topic and its consumer. Every change replaces the exported fields.
type State struct {
	T        *testing.T
	Env      *consumers.Env
	Log      *log.Writer
	Batch    *store.Batch
	Consumer *consumers.Consumer

	db      *store.DB
	catalog *consumers.Writer
}

// New creates the topic, and declares a consumer of it.
func New(t *testing.T, kind api.ConsumerType, partitions int, settings api.ConsumerSettings) *State {
	var serial uint64
	s := &State{T: t, db: testkit.Must(store.Open("store", store.Options{FS: vfs.NewMem(), MemTableBytes: 1 << 20}))}
	s.Env = &consumers.Env{Timeline: &log.Timeline{History: "h", Time: 1000, Format: 2}, Now: 1, Serial: func() uint64 { serial++; return serial }}
	s.load()
	t.Cleanup(func() {
		s.Batch.Close()
		s.db.Release()
	})
	s.Log.Create(log.TopicID(s.Env.Serial()), Topic, partitions, log.NewSettings(api.Events))
	settings.Topics = []string{Topic}
	c, err := consumers.New(s.Env, &command.Declare{ConsumerKey: api.ConsumerKey{Type: kind, Name: "c"}, ConsumerSettings: settings})
	s.OK(err)
	s.save(c)
	return s
}

func (s *State) load() {
	s.Batch = store.NewBatch(s.db)
	s.Log, s.catalog = log.Load(s.Batch.Reader).Writer(s.Batch), consumers.Load(s.Batch.Reader).Writer()
	s.Env.Reader, s.Env.ErasureWork = &s.Log.Reader, 0
}

func (s *State) save(c *consumers.Consumer) {
	if c.IsQueue() {
		queue.StoreRetries(s.Env, s.Batch, c)
	}
	c.Reconcile(s.Env)
	s.Env.Writes.WriteTo(s.Batch)
	s.catalog.Put(c)
	s.catalog.Finish(s.Batch)
	s.Log.EndEntry(log.DefaultTailWeight)
	s.Log.Finish()
	s.Batch.Commit(store.Applied{})
	s.Batch.Close()
	s.load()
	s.Consumer = s.catalog.Get(c.ID)
}

// Try runs an operation on a clone of the consumer, and saves it unless it is refused.
func (s *State) Try(op func(*consumers.Consumer) *api.Error) *api.Error {
	c := s.Consumer.Clone()
	err := op(c)
	if err == nil {
		s.save(c)
	}
	s.Env.Writes = nil
	return err
}

// Do is [State.Try] for an operation that cannot be refused.
func (s *State) Do(op func(*consumers.Consumer)) {
	c := s.Consumer.Clone()
	op(c)
	s.save(c)
}

// Append adds a record for each "key" or "key:type".
func (s *State) Append(records ...string) {
	var batch encoded.Batch
	for _, text := range records {
		key, recordType, _ := strings.Cut(text, ":")
		batch.Add(&api.Commit{Records: []api.Draft{{Topic: Topic, Key: key, Type: recordType}}})
	}
	s.Do(func(*consumers.Consumer) {
		testkit.Check(s.T, batch.Each(func(c *encoded.ParsedCommit) error {
			s.Log.Append(s.Log.Named(Topic).ID, s.Env.Time, c.Records)
			return nil
		}))
	})
}

// Trim removes the records through a position, as retention does.
func (s *State) Trim(through api.Position) {
	s.Do(func(c *consumers.Consumer) {
		var prefix log.Prefix
		t := s.Log.Named(Topic)
		for rec := range s.Log.Each(log.Range{Topic: t, Through: through}) {
			prefix.Add(rec)
		}
		c.NoteRemovedRecords(s.Env, t, through)
		s.Log.RemovePrefix(t.ID, prefix)
	})
}

// DeleteTopic deletes the topic, and erases what the consumer keeps of it.
func (s *State) DeleteTopic() {
	s.Do(func(c *consumers.Consumer) {
		c.NoteRemovedTopic(s.Env, s.Log.Named(Topic), consumers.BacklogCache{})
		s.Log.Delete(s.Log.Named(Topic).ID)
		c.EraseTopic(s.Env, Topic)
	})
}

// Elapse moves the clocks on, and does the work that becomes due. The instances are silent
// meanwhile, so it first sets their deadlines, as a leader would.
func (s *State) Elapse(d time.Duration) {
	if len(s.Consumer.Instances) > 0 {
		s.Do(func(c *consumers.Consumer) {
			for i := range c.Instances {
				in := &c.Instances[i]
				in.SetDeadline(s.Env, command.Deadline{Count: in.Renewals, Left: in.TTL})
				in.SetDeadline(s.Env, command.Deadline{Progress: true, Count: in.Progress, Left: c.Settings.MaxPollInterval})
			}
		})
	}
	s.Env.Now, s.Env.Time = s.Env.Now.Add(d), s.Env.Time+d.Milliseconds()
	if s.Consumer.Deadline().Due(s.Env.Now) {
		s.Do(func(c *consumers.Consumer) {
			c.Expire(s.Env)
			queue.Expire(s.Env, c)
		})
	}
}

// Report returns the consumer's report.
func (s *State) Report() api.Report { return s.Consumer.Report(s.Env, store.Must) }

// OK ends the test if an operation was refused.
func (s *State) OK(err *api.Error) {
	s.T.Helper()
	if err != nil {
		s.T.Fatal(err)
	}
}

// Refused ends the test unless an operation was refused with this code.
func (s *State) Refused(err *api.Error, code api.Code) {
	s.T.Helper()
	if err == nil || err.Code != code {
		s.T.Fatalf("got %v, want the code %s", err, code)
	}
}

// Want ends the test unless got is printed as want.
func (s *State) Want(got any, want string) {
	s.T.Helper()
	if text := fmt.Sprint(got); text != want {
		s.T.Fatalf("got %s, want %s", text, want)
	}
}
