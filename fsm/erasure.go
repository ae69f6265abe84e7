package fsm

import (
	"cmp"
	"context"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/consumers/queue"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

// The commands that erase a key. Any node may propose a step, and a repeated one does no harm.
var (
	Erase     = jsonCommand(90, (*state).beginErasure).Since(2)
	EraseStep = jsonCommand(91, (*state).eraseStep).Since(2)
)

const (
	// maxErasures bounds the erasures that are unfinished at once.
	maxErasures = 256
	// maxEraseWork bounds the work that a step may ask for.
	maxEraseWork = 1 << 14
	// scheduleWork is the work of removing a schedule, which has several rows.
	scheduleWork = 4
)

// erasure is an unfinished erasure. It first removes the records, and then visits the consumers.
// In the other order, a record could become a dead letter of a queue that has been visited.
type erasure struct {
	Topic string `json:"topic"`
	Key   []byte `json:"key"`
	// TopicID is the topic that had the name, and Record what it will keep of this erasure.
	TopicID log.TopicID `json:"topic_id"`
	Record  log.Erasure `json:"record"`
	// Left lists where records remain: in the topic, and in its hidden copy during a rebuild.
	Left []erasureRange `json:"left,omitzero"`
	// Consumers are visited in order of ID. Consumer has been searched through After.
	Consumer consumers.ID `json:"consumer,omitzero"`
	After    api.Position `json:"after,omitzero"`
}

type erasureRange struct {
	Topic   log.TopicID  `json:"topic"`
	After   api.Position `json:"after,omitzero"`
	Through api.Position `json:"through"`
}

func erasureKey(tombstone api.Position) []byte { return store.Erasing.Key(uint64(tombstone)) }

func unfinishedErasures(rows *store.Reader) (tombstones []api.Position) {
	for key := range rows.Prefixed(store.Erasing.Key()) {
		tombstones = append(tombstones, api.Position(store.LastNumber(key)))
	}
	return tombstones
}

// UnfinishedErasures returns the tombstone of each erasure that needs more steps.
func (v *View) UnfinishedErasures() []api.Position { return unfinishedErasures(v.Rows) }

func (s *state) beginErasure(req *command.Erase) (*command.EraseResult, *api.Error) {
	t, err := s.log.Find(req.Topic)
	if err != nil {
		return nil, err
	}
	if len(unfinishedErasures(s.batch.Reader)) >= maxErasures {
		s.repeatable = true
		return nil, api.ErrOverloaded.Errorf("%d erasures are under way already; try again when some have ended", maxErasures)
	}
	// The schedules go first, since one that fired after the tombstone would stay.
	key := string(req.Key)
	removed, cursor := s.schedules.EraseKey(t.ID, key, req.Cursor, min(max(req.Work/scheduleWork, 1), maxEraseWork))
	if cursor != nil {
		s.repeatable = true
		return &command.EraseResult{Schedules: req.Schedules + int64(removed), Cursor: cursor}, nil
	}
	e := &erasure{Topic: t.Name, Key: req.Key, TopicID: t.ID}
	begin := func(id log.TopicID) api.Position {
		e.Left = append(e.Left, erasureRange{Topic: id, Through: s.log.Head})
		return s.log.BeginErasure(id, key, s.Time, s.index)
	}
	tombstone := begin(t.ID)
	for _, other := range s.log.All() {
		if other.Hidden && other.Name == t.Name {
			begin(other.ID)
		}
	}
	e.Record, _ = s.log.Erasure(t, key, tombstone)
	e.Record.Schedules = req.Schedules + int64(removed)
	s.keepErasureForArchive(e, tombstone)

	done := s.advanceErasure(tombstone, e, req.Work)
	if !done {
		s.batch.Set(erasureKey(tombstone), store.Encode(e))
	}
	return &command.EraseResult{Tombstone: tombstone, Done: done}, nil
}

func (s *state) eraseStep(req *command.EraseStep) (*command.EraseResult, *api.Error) {
	out := &command.EraseResult{Tombstone: req.Tombstone, Done: true}
	e, unfinished := store.Lookup[*erasure](s.batch.Reader, erasureKey(req.Tombstone))
	if !unfinished {
		return out, nil
	}
	if out.Done = s.advanceErasure(req.Tombstone, e, req.Work); out.Done {
		s.batch.Delete(erasureKey(req.Tombstone))
	} else {
		s.batch.Set(erasureKey(req.Tombstone), store.Encode(e))
	}
	return out, nil
}

// advanceErasure takes one step, and reports whether that was the last.
func (s *state) advanceErasure(tombstone api.Position, e *erasure, work int) (done bool) {
	s.batch.Purge(erasureKey(tombstone)) // Every purge covers the consumers' rows too.
	if len(e.Left) > 0 {
		s.eraseRecords(e, min(work, maxEraseWork))
	}
	if len(e.Left) > 0 || !s.eraseFromConsumers(e) {
		return false
	}
	if t := s.log.Topic(e.TopicID); t != nil {
		s.log.PutErasure(t, string(e.Key), tombstone, e.Record)
	}
	return true
}

// eraseRecords removes some records of the first range that is left, with their jobs.
func (s *state) eraseRecords(e *erasure, work int) {
	in, key := &e.Left[0], string(e.Key)
	if s.log.Topic(in.Topic) == nil { // It has been deleted or replaced.
		e.Left = e.Left[1:]
		return
	}
	queues := slices.DeleteFunc(s.consumers.Readers(e.Topic), func(c *consumers.Consumer) bool { return c.Jobs.Len()+len(c.Retries) == 0 })
	// Each of those queues looks at every record, so more of them mean smaller steps.
	removed, rest := s.log.RemoveKey(in.Topic, key, log.Window{After: in.After, Through: in.Through}, log.Budget(work/(1+len(queues))))
	for _, r := range removed {
		if in.Topic == e.TopicID && !r.IsErasure {
			e.Record.Records++
		}
	}
	for _, c := range queues {
		c = c.Clone()
		queue.DropErased(s.env, s.batch, c, s.log.Topic(in.Topic), key, removed)
		s.put(c)
	}
	if in.After, in.Through = rest.After, rest.Through; rest.After >= rest.Through {
		e.Left = e.Left[1:]
	}
}

// eraseFromConsumers visits some consumers, and reports whether none is left.
func (s *state) eraseFromConsumers(e *erasure) (done bool) {
	var left []*consumers.Consumer
	for c := range s.consumers.AllVersions() {
		if c.ID >= e.Consumer && c.MayHaveRead(e.Topic) {
			left = append(left, c)
		}
	}
	slices.SortFunc(left, func(a, b *consumers.Consumer) int { return cmp.Compare(a.ID, b.ID) })
	for _, c := range left {
		if c.ID != e.Consumer {
			e.Consumer, e.After = c.ID, 0
		}
		if s.env.ErasureStepIsFull() {
			return false
		}
		visit := consumers.KeyErasure{Topic: e.Topic, Key: string(e.Key), Window: log.Window{After: e.After, Through: e.Record.Through}}
		c = c.Clone()
		finished := c.EraseKey(s.env, s.batch, &visit)
		s.put(c)
		if e.After, e.Record.DeadLetters = visit.After, e.Record.DeadLetters+visit.DeadLetters; !finished {
			return false
		}
	}
	return true
}

// DescribeErasure returns what a finished erasure removed. The counts are gone with its topic.
func (v *View) DescribeErasure(topic, key string, tombstone api.Position) *api.Erasure {
	var e log.Erasure
	if t := v.Named(topic); t != nil {
		e, _ = v.Erasure(t, key, tombstone)
	}
	return &api.Erasure{Records: e.Records, DeadLetters: e.DeadLetters, Schedules: e.Schedules, Tombstone: tombstone}
}

// PreviewErasure counts what erasing a key would remove. It reads all of the key's records.
func (v *View) PreviewErasure(ctx context.Context, t *log.Topic, key string) (*api.Erasure, error) {
	out := &api.Erasure{Schedules: v.Schedules.CountKey(v.Rows, t.ID, key)}
	for rec := range v.Each(log.Range{Topic: t, Through: log.End, Key: key}) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if decoded := rec.Decode(); !decoded.IsErasure() {
			out.Records++
		}
	}
	for c := range v.Consumers.All() {
		if c.IsQueue() && c.MayHaveRead(t.Name) {
			out.DeadLetters += c.CountCopies(v.Env, consumers.KeyErasure{Topic: t.Name, Key: key, Window: log.Window{Through: v.Head}})
		}
	}
	return out, ctx.Err()
}
