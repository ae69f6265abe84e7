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

func (s *state) commitBatch(req *command.Commit) (*encoded.Outcomes, *api.Error) {
	if err := cmp.Or(s.checkOwner(req), s.checkImport(req.Extras.Import)); err != nil {
		return nil, err
	}
	out := new(encoded.Outcomes)
	s.spent, s.copied = 0, 0
	store.Must(req.Each(func(c *encoded.ParsedCommit) error {
		s.steps.Add(1)
		s.survey = surveyOf(req.Extras.Precheck, len(out.Outcomes))
		done, err := s.idempotent(req.Extras.KeyOwner, c, func() (api.Committed, *api.Error) {
			if req.FullDisk != "" && len(c.Records) > 0 {
				return api.Committed{}, DiskFull(req.FullDisk)
			}
			if req.Extras.Events {
				return s.commitEvents(c)
			}
			return s.commit(c)
		})
		s.endCommand()
		out.Outcomes = append(out.Outcomes, encoded.Outcome{Committed: done, Error: err})
		return nil
	}))
	if err := out.Outcomes[0].Error; len(out.Outcomes) == 1 && s.Uses(2) && err != nil && err.Code == api.ErrOverloaded {
		s.repeatable = true // A later survey may do.
		return nil, err
	}
	s.moveImport(req.Extras.Import, out.Outcomes[0])
	return out, nil
}

// party is a consumer that a commit moves checkpoints of, or acknowledges for.
type party struct {
	*consumers.Consumer // a clone
	moves               []consumers.Move
	acks                []api.Position
}

// span is a commit's consecutive records for one topic.
type span struct {
	topic  log.TopicID
	drafts []encoded.ParsedDraft
}

// maxCopied bounds the work of a batch, each of whose commits copies and settles the
// consumers that it changes. That many slots and jobs take some tenths of a second.
const maxCopied = 1_000_000

func (s *state) commit(c *encoded.ParsedCommit) (api.Committed, *api.Error) {
	if s.copied > maxCopied && len(c.Checkpoints)+len(c.Acks) > 0 && s.Uses(2) {
		return api.Committed{}, api.ErrOverloaded.Errorf("the checkpoints and acks of other commits in the same request took too much work; send this one again")
	}
	parties, err := s.parties(c)
	if err != nil {
		return api.Committed{}, err
	}
	for _, p := range parties {
		queue.Ack(s.env, p.Consumer, p.acks)
		if err := p.Commit(s.env, p.moves); err != nil {
			return api.Committed{}, err
		}
	}
	spans, err := s.spans(c.Records, parties)
	if err == nil {
		err = s.checkConditions(c.Conditions, parties)
	}
	if err != nil {
		return api.Committed{}, err
	}

	var done api.Committed
	if len(spans) > 0 {
		done.First = s.log.Head + 1
		for _, sp := range spans {
			s.log.Append(sp.topic, s.Time, sp.drafts)
		}
		done.Last = s.log.Head
	}
	for _, p := range parties {
		p.NoteConditionLookups(s.env, c.Conditions)
		s.put(p.Consumer)
	}
	return done, nil
}

// parties sorts checkpoints and acknowledgements by consumer. If any is fenced,
// the refusal lists all that are.
func (s *state) parties(c *encoded.ParsedCommit) ([]*party, *api.Error) {
	var parties []*party
	join := func(of *consumers.Consumer) *party {
		i := slices.IndexFunc(parties, func(p *party) bool { return p.ID == of.ID })
		if i < 0 {
			i, parties = len(parties), append(parties, &party{Consumer: of.Clone()})
			s.copied += len(of.Slots) + len(of.Group.Instances) + len(of.Jobs)
		}
		return parties[i]
	}
	var lostLeases, lostReceipts []string
	for _, l := range c.Checkpoints {
		t, err := s.env.DecodeToken(consumers.LeaseToken, l.Token)
		if err != nil {
			return nil, err
		}
		if of := s.consumers.Get(t.Consumer); of == nil || !of.Holds(t) {
			lostLeases = append(lostLeases, l.Token)
		} else {
			p := join(of)
			p.moves = append(p.moves, consumers.Move{Slot: int(t.Index), From: l.From, To: l.To})
		}
	}
	for _, receipt := range c.Acks {
		t, err := s.env.DecodeToken(consumers.ReceiptToken, receipt)
		if err != nil {
			return nil, err
		}
		if of := s.consumers.Get(t.Consumer); of == nil || !queue.Holds(of, t) {
			lostReceipts = append(lostReceipts, receipt)
		} else {
			p := join(of)
			p.acks = append(p.acks, api.Position(t.Index))
		}
	}
	if lostLeases != nil || lostReceipts != nil {
		return nil, consumers.Fenced(lostLeases, lostReceipts)
	}
	return parties, nil
}

// resolve returns the topic that a name means to a commit, and whether the commit
// may write it. To a projection that is rebuilding, its tables are the hidden ones.
func (s *state) resolve(name string, parties []*party) (t *log.Topic, writable bool, err *api.Error) {
	if t, err = s.log.Find(name); err != nil || t.Projection == "" {
		return t, true, err
	}
	for _, p := range parties {
		if p.Key == (api.ConsumerKey{Type: api.Projection, Name: t.Projection}) {
			return p.WriteTarget(s.env, t), true, nil
		}
	}
	return t, false, nil
}

func (s *state) spans(drafts []encoded.ParsedDraft, parties []*party) ([]span, *api.Error) {
	var spans []span
	var f encoded.Fields
	for i := 0; i < len(drafts); {
		t, writable, err := s.resolve(drafts[i].Topic, parties)
		if err != nil {
			return nil, err
		}
		if !writable {
			err := api.ErrForbidden.Errorf("topic %q is a table of projection %q, and takes records only in a commit with that projection's checkpoints", t.Name, t.Projection)
			err.Topic = t.Name
			return nil, err
		}
		first := i
		for ; i < len(drafts) && drafts[i].Topic == t.Name; i++ {
			if p := drafts[i].Partition; p >= len(t.Partitions) {
				return nil, validate.Invalid("partition", "record %d is for partition %d, but topic %q has partitions 0 to %d", i, p, t.Name, len(t.Partitions)-1)
			}
			if t.IsReadModel() && drafts[i].Body.Parse(&f) && len(f.Key) == 0 {
				return nil, validate.Invalid("key", "record %d has none, and topic %q is a read model, which needs one on every record", i, t.Name)
			}
		}
		spans = append(spans, span{t.ID, drafts[first:i]})
	}
	return spans, nil
}
