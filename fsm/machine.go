package fsm

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/access"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
	"github.com/logd/logd/schedules"
)

// Machine applies entries to a store, and publishes the state after each batch.
// The zero Machine is ready for Load.
type Machine struct {
	// TailWeight replaces log.DefaultTailWeight. It changes no answer.
	TailWeight int

	watchers watchers
	steps    atomic.Uint64
	// decompressor is used only by Apply.
	decompressor encoded.Decompressor
	// cut is set only during ApplyUntil.
	cut *cut

	mu      sync.Mutex
	current *view
	// garbage lists the deleted key ranges that Reclaim has yet to compact.
	garbage []log.KeyRange

	reclaiming sync.Mutex
}

// globals is the stored state that belongs to no topic and no consumer.
type globals struct {
	log.Timeline
	Elapsed    store.Elapsed        `json:"elapsed"`
	Serial     uint64               `json:"serial"`
	Period     period               `json:"era,omitzero"`
	RootTokens *rootTokens          `json:"guards,omitzero"`
	Archive    command.ArchiveState `json:"archive,omitzero"`
	// LastProducer is the last ID that a Kafka producer was given.
	LastProducer int64 `json:"last_producer,omitzero"`
}

var globalsKey = append(store.Globals.Key(), "fsm"...)

// Load replaces the state with a store's. Readers of the old one may finish.
func (m *Machine) Load(db *store.DB) (err error) {
	defer store.Catch(&err)
	applied, err := store.ReadApplied(db)
	if err != nil {
		return err
	}
	rows := store.NewReader(db)
	defer rows.Close()
	v := &view{db: db, index: applied.Index, topics: log.Load(rows), consumers: consumers.Load(rows), schedules: schedules.Load(rows), advanced: time.Now()}
	v.globals, _ = store.Lookup[globals](rows, globalsKey)
	m.publish(v, nil)
	m.watchers.wakeAll()
	return nil
}

// state is the mutable state while a batch of entries is applied.
type state struct {
	globals
	batch     *store.Batch
	log       *log.Writer
	consumers *consumers.Writer
	schedules schedules.Writer
	env       *consumers.Env
	// index and term are the current entry's.
	index, term uint64
	// rebuilding lists the rebuilding consumers that the current command has changed.
	rebuilding []consumers.ID
	// startedTopic lists those among them whose old or new version has started on a new
	// topic.
	startedTopic []consumers.ID
	// created lists the topics that the command has created.
	created []string
	// scope is what the command's caller may act on, or nil for everything.
	scope *access.Scope
	// format1Work is the work that the command's conditions have taken, in format 1.
	format1Work log.Budget
	// oneRun saves an allocation for each commit to a single topic.
	oneRun [1]topicRun
	// copied is the total size of the consumers that the command's commits have cloned.
	copied int
	// precheck, offsets and scheduled belong to the commit that is being applied.
	precheck  commitPrecheck
	offsets   commitOffsets
	scheduled encoded.ScheduleOutcome
	// conditionWork and consumerWork are the budgets that the entry has left for scans.
	conditionWork, consumerWork log.Budget
	steps                       *atomic.Uint64
	decompressor                *encoded.Decompressor
	// repeatable is set by a command that had no effect. Its result is not stored, so it
	// may run again under the same request ID.
	repeatable bool
	cut        *cut
}

// Apply applies entries as one batch, and stores applied with it. results[i][j] answers
// command j of entry i. After an error, the machine must not be used.
func (m *Machine) Apply(entries []store.Entry, applied store.Applied) (results [][][]byte, err error) {
	results = make([][][]byte, len(entries))
	return results, m.change(applied, func(s *state) (advanced bool) {
		for i, e := range entries {
			if len(e.Commands) == 0 || !s.cut.admitsEntry(s.log.Head) {
				continue
			}
			s.begin(e)
			results[i] = make([][]byte, len(e.Commands))
			for j, command := range e.Commands {
				if !s.cut.admitsStep(s.log.Head) {
					break
				}
				s.beginCommand()
				results[i][j] = s.apply(command)
			}
			s.log.EndEntry(cmp.Or(m.TailWeight, log.DefaultTailWeight))
			advanced = true
		}
		s.cut.checkNotPassed(s.log.Head)
		return advanced
	})
}

// Steps returns a number that rises while Apply makes progress. Any goroutine may call it.
func (m *Machine) Steps() uint64 { return m.steps.Load() }

// change commits what edit does, and publishes the result. Edit reports whether it applied
// anything.
func (m *Machine) change(applied store.Applied, edit func(*state) bool) (err error) {
	defer store.Catch(&err)
	old := m.current // Only this goroutine replaces it.
	s := &state{globals: old.globals, batch: store.NewBatch(old.db), consumers: old.consumers.Writer(), steps: &m.steps, decompressor: &m.decompressor, cut: m.cut}
	defer s.batch.Close()
	s.log, s.schedules = old.topics.Writer(s.batch), old.schedules.Writer(s.batch)
	s.env = &consumers.Env{Reader: &s.log.Reader, Timeline: &s.Timeline, Now: s.Elapsed, Serial: s.serial}

	v := &view{db: old.db, index: applied.Index, advanced: old.advanced}
	if edit(s) {
		s.batch.Set(globalsKey, store.Encode(s.globals))
		v.advanced = time.Now()
	}
	var changed []Subject
	topics, names := s.log.Finish()
	for _, name := range names {
		changed = append(changed, Topic(name), AnyTopic)
	}
	catalog, keys := s.consumers.Finish(s.batch)
	for _, key := range keys {
		changed = append(changed, Consumer(key), AnyConsumer)
	}
	changed = appendInstanceSubjects(changed, s.consumers, names, old.topics, topics)
	var sooner bool
	if v.schedules, sooner = s.schedules.Finish(); sooner {
		changed = append(changed, SoonerSchedule)
	}
	s.batch.Commit(applied)

	v.globals, v.topics, v.consumers = s.globals, topics, catalog
	m.publish(v, s.log.Garbage)
	m.watchers.wake(changed)
	return nil
}

// begin advances both clocks for an entry, and resets its work budgets.
func (s *state) begin(e store.Entry) {
	s.History, s.index, s.term = cmp.Or(s.History, e.Cluster), e.Index, e.Term
	s.Elapsed = s.Elapsed.Add(min(max(e.Elapsed, 0), MaxElapsed))
	s.env.Now = s.Elapsed
	s.conditionWork, s.consumerWork = log.NewBudget(), log.NewBudget()
	before := s.Time
	if corrected := s.Advance(e.Time, e.Elapsed); corrected {
		s.log.CapTimes(s.Time)
	}
	if s.Time != before {
		s.expireResults(before)
	}
}

// minCommandWork is the least scan budget of a command, however much the earlier commands
// of its entry have spent.
const minCommandWork = 256

func (s *state) beginCommand() {
	s.steps.Add(1)
	s.scope, s.startedTopic, s.env.ErasureWork = nil, nil, 0
	s.conditionWork, s.consumerWork = max(s.conditionWork, minCommandWork), max(s.consumerWork, minCommandWork)
	if s.Uses(2) {
		s.env.Work = &s.consumerWork
	}
}

func (s *state) serial() uint64 {
	s.Serial++
	return s.Serial
}

// Close releases the store, once its last reader is done.
func (m *Machine) Close() {
	m.publish(nil, nil)
	m.watchers.wakeAll()
}

// MaxElapsed caps what one entry adds to the elapsed clock, so that a leader
// which was frozen does not expire every lease when it wakes.
const MaxElapsed = 500 * time.Millisecond
