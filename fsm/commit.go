package fsm

import (
	"cmp"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/consumers/queue"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

// DiskFull returns the refusal for records while a member's disk is nearly full.
func DiskFull(member string) *api.Error {
	return api.ErrDiskFull.Errorf("the disk of node %q is nearly full; free some space, delete a topic or shorten its retention, and appends resume by themselves", member)
}

// commitBatch applies each commit of a batch on its own, so some may fail while others
// succeed.
func (s *state) commitBatch(req *command.Commit) (*encoded.Outcomes, *api.Error) {
	plain, blocks, err := s.decompressor.Decompress(req.Batch)
	store.Must(err)
	req.Batch = plain
	if err := cmp.Or(s.checkKeyOwner(req), s.checkImport(req.Extras.Import)); err != nil {
		return nil, err
	}
	if req.Extras.Produced != nil {
		return s.commitProduced(req, blocks.Assign)
	}
	out := &encoded.Outcomes{Outcomes: make([]encoded.Outcome, 0, req.Len())}
	s.format1Work, s.copied = 0, 0
	store.Must(req.Each(func(c *encoded.ParsedCommit) error {
		if len(out.Outcomes) > 0 && !s.cut.admitsStep(s.log.Head) {
			return nil
		}
		s.steps.Add(1)
		blocks.Assign(c)
		s.precheck = precheckOf(req.Extras.Precheck, len(out.Outcomes))
		s.offsets = commitOffsets{wanted: req.Extras.Offsets}
		s.scheduled = encoded.ScheduleOutcome{}
		done, err := s.idempotent(req.Extras.KeyOwner, c, func() (api.Committed, *api.Error) {
			if req.FullDisk != "" && c.StoresRecords() {
				return api.Committed{}, DiskFull(req.FullDisk)
			}
			if req.Extras.Events {
				return s.commitEvents(c)
			}
			return s.commit(c)
		})
		s.endCommand()
		out.Outcomes = append(out.Outcomes, encoded.Outcome{Committed: done, Error: err, Offsets: s.offsets.list, Schedules: s.scheduled})
		return nil
	}))
	if err := out.Outcomes[0].Error; len(out.Outcomes) == 1 && s.Uses(2) && err != nil && err.Code == api.ErrOverloaded {
		s.repeatable = true // A retry with a later precheck may succeed.
		return nil, err
	}
	s.moveImport(req.Extras.Import, out.Outcomes[0])
	return out, nil
}

// consumerChanges is the checkpoints that a commit moves for one consumer, and the
// deliveries that it acknowledges.
type consumerChanges struct {
	*consumers.Consumer // a clone
	moves               []consumers.Move
	acks                []api.Position
	// settled says that the commit changes nothing but its own slots and their owners.
	settled bool
}

// topicRun is a commit's consecutive records for one topic.
type topicRun struct {
	topic  log.TopicID
	drafts []encoded.ParsedDraft
}

// maxCopied bounds the work of a batch. Each commit clones and reconciles the consumers
// that it changes, and this many slots take some tenths of a second.
const maxCopied = 1_000_000

// commit applies one commit atomically. Consumers are changed as clones, and nothing is
// written until every check has passed.
func (s *state) commit(c *encoded.ParsedCommit) (api.Committed, *api.Error) {
	if s.copied > maxCopied && len(c.Checkpoints)+len(c.Acks) > 0 && s.Uses(2) {
		return api.Committed{}, api.ErrOverloaded.Errorf("the checkpoints and acks of other commits in the same request took too much work; send this one again")
	}
	changes, err := s.groupByConsumer(c)
	if err != nil {
		return api.Committed{}, err
	}
	for _, change := range changes {
		queue.Ack(s.env, change.Consumer, change.acks)
		if err := change.Commit(s.env, change.moves); err != nil {
			return api.Committed{}, err
		}
	}
	runs, err := s.groupByTopic(c.Records, changes)
	if err == nil {
		err = s.checkSchedules(c.Schedules)
	}
	if err == nil {
		err = s.checkConditions(c.Conditions, changes)
	}
	if err != nil {
		return api.Committed{}, err
	}

	var done api.Committed
	if len(runs) > 0 {
		done.First = s.log.Head + 1
		s.offsets.before(s.log, runs)
		for _, run := range runs {
			s.log.Append(run.topic, s.Time, run.drafts)
		}
		s.offsets.after(s.log)
		done.Last = s.log.Head
	}
	done.Cancelled, s.scheduled = s.changeSchedules(c.Schedules)
	for _, change := range changes {
		change.NoteConditionLookups(s.env, c.Conditions)
		if change.settled {
			s.env.Writes.WriteTo(s.batch)
			s.consumers.PutCommitted(change.Consumer, change.moves)
		} else {
			s.put(change.Consumer)
		}
	}
	return done, nil
}

// groupByConsumer groups a commit's checkpoints and acknowledgements by consumer. If any
// is fenced, the refusal lists all that are.
func (s *state) groupByConsumer(c *encoded.ParsedCommit) ([]*consumerChanges, *api.Error) {
	var changes []*consumerChanges
	changesOf := func(consumer *consumers.Consumer) *consumerChanges {
		i := slices.IndexFunc(changes, func(change *consumerChanges) bool { return change.ID == consumer.ID })
		if i < 0 {
			change := new(consumerChanges)
			change.Consumer, change.settled = consumer.CloneForCommit(s.env)
			i, changes = len(changes), append(changes, change)
			s.copied += len(consumer.Slots) + len(consumer.Instances) + len(consumer.Jobs.Groups())
		}
		return changes[i]
	}
	var lostLeases, lostReceipts []string
	for _, l := range c.Checkpoints {
		t, err := s.env.DecodeToken(consumers.LeaseToken, l.Token)
		if err != nil {
			return nil, err
		}
		if consumer := s.consumers.Get(t.Consumer); consumer == nil || !consumer.Holds(t) {
			lostLeases = append(lostLeases, l.Token)
		} else {
			change := changesOf(consumer)
			change.moves = append(change.moves, consumers.Move{Slot: int(t.Index), From: l.From, To: l.To})
		}
	}
	for _, receipt := range c.Acks {
		t, err := s.env.DecodeToken(consumers.ReceiptToken, receipt)
		if err != nil {
			return nil, err
		}
		if consumer := s.consumers.Get(t.Consumer); consumer == nil || !queue.Holds(consumer, t) {
			lostReceipts = append(lostReceipts, receipt)
		} else {
			change := changesOf(consumer)
			change.acks = append(change.acks, api.Position(t.Index))
		}
	}
	if lostLeases != nil || lostReceipts != nil {
		return nil, consumers.Fenced(lostLeases, lostReceipts)
	}
	return changes, nil
}

// resolve returns the topic that a name means to a commit, and whether the commit may
// write it. For a projection that is rebuilding, a table's name means its hidden copy.
func (s *state) resolve(name string, changes []*consumerChanges) (t *log.Topic, writable bool, err *api.Error) {
	if t, err = s.log.Find(name); err != nil || t.Owner == "" {
		return t, true, err
	}
	for _, change := range changes {
		if change.Key == t.Owner.Key() {
			return change.WriteTarget(s.env, t), true, nil
		}
	}
	return t, false, nil
}

// groupByTopic splits records into runs by topic, and checks that each may be appended.
// The result is valid until the next call.
func (s *state) groupByTopic(drafts []encoded.ParsedDraft, changes []*consumerChanges) ([]topicRun, *api.Error) {
	runs := s.oneRun[:0]
	for i := 0; i < len(drafts); {
		t, writable, err := s.resolve(drafts[i].Topic, changes)
		if err != nil {
			return nil, err
		}
		if !writable {
			owner := t.Owner.Key()
			err := api.ErrForbidden.Errorf("topic %q is a table of %s %q, and takes records only in a commit with that %[2]s's checkpoints", t.Name, owner.Type, owner.Name)
			err.Topic = t.Name
			return nil, err
		}
		first := i
		for ; i < len(drafts) && drafts[i].Topic == t.Name; i++ {
			if drafts[i].Partition < 0 && !t.IsReadModel() {
				continue
			}
			if err := checkDraft(t, "record", i, &drafts[i]); err != nil {
				return nil, err
			}
		}
		runs = append(runs, topicRun{t.ID, drafts[first:i]})
	}
	return runs, s.checkPlacement(runs)
}

// checkDraft refuses a record that its topic cannot take. The refusal calls it by a noun and i.
func checkDraft(t *log.Topic, noun string, i int, d *encoded.ParsedDraft) *api.Error {
	var f encoded.Fields
	switch p := d.Partition; {
	case p >= len(t.Partitions):
		return validate.Invalid("partition", "%s %d is for partition %d, but topic %q has partitions 0 to %d", noun, i, p, t.Name, len(t.Partitions)-1)
	case !t.IsReadModel() || !d.Body.Parse(&f):
	case len(f.Key) == 0:
		return validate.Invalid("key", "%s %d has none, and topic %q is a read model, which needs one on every record", noun, i, t.Name)
	}
	return nil
}
