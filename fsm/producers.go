package fsm

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

// An idempotent Kafka producer numbers the records that it sends to each partition. Its last
// batches there are a row beside the idempotency keys (see dedup.go), so they take no memory, and
// expire as those do. The row's key includes the token's name, so nobody can use another's ID.

// NewProducer gives out a producer's ID.
var NewProducer = jsonCommand(110, (*state).newProducer).Since(2)

const (
	// rememberedBatches is how many requests Kafka's clients have in flight at most.
	rememberedBatches = 5
	// producersPerMilli relates an ID to the time at which it was given out.
	producersPerMilli = 1024
)

// newProducer takes the ID from the clock, because a restore cannot know which were given out
// after its backup, or by another restore of it.
func (s *state) newProducer(*command.None) (*command.NewProducer, *api.Error) {
	s.LastProducer = max(s.LastProducer+1, s.Time*producersPerMilli)
	return &command.NewProducer{ID: s.LastProducer}, nil
}

// producerRow is what one producer has stored in one partition.
type producerRow struct {
	Epoch int16 `json:"epoch,omitzero"`
	// Batches is the epoch's last ones, oldest first. It is never empty.
	Batches []producedBatch `json:"batches"`
}

type producedBatch struct {
	Sequence int32        `json:"sequence"`
	Records  int64        `json:"records"`
	Offset   int64        `json:"offset"`
	First    api.Position `json:"first"`
}

// next returns the sequence number that follows the batch. The numbers wrap round to 0.
func (b producedBatch) next() int32 { return int32((int64(b.Sequence) + b.Records) & math.MaxInt32) }

func producerID(owner string, producer int64, t *log.Topic, partition int) dedupID {
	data := binary.AppendUvarint(binary.AppendVarint(nil, producer), uint64(t.ID))
	return newDedupID('p', owner, binary.AppendUvarint(data, uint64(partition)))
}

// commitProduced is commitBatch for a request of Kafka's.
func (s *state) commitProduced(req *command.Commit, assignBlocks func(*encoded.ParsedCommit)) (*encoded.Outcomes, *api.Error) {
	batches, commits := req.Extras.Produced, 0
	for _, b := range batches {
		commits += b.Commits
	}
	if commits != req.Len() || req.Extras.KeyOwner == nil || slices.ContainsFunc(batches, func(b encoded.Produced) bool { return b.Commits < 1 }) {
		return nil, api.ErrInvalid.Errorf("the producer's batches do not match the request's commits")
	}
	out := &encoded.Outcomes{Outcomes: make([]encoded.Outcome, 0, commits)}
	var records []encoded.ParsedDraft
	parts := 0
	store.Must(req.Each(func(c *encoded.ParsedCommit) error {
		if parts == 0 && len(out.Outcomes) > 0 && !s.cut.admitsStep(s.log.Head) {
			return nil
		}
		s.steps.Add(1)
		assignBlocks(c)
		if parts++; batches[0].Commits == 1 {
			out.Outcomes = append(out.Outcomes, s.produce(req, batches[0], c.Records))
		} else if records = append(records, c.Records...); parts == batches[0].Commits {
			out.Outcomes = append(out.Outcomes, slices.Repeat([]encoded.Outcome{s.produce(req, batches[0], records)}, parts)...)
		} else {
			return nil
		}
		batches, records, parts = batches[1:], records[:0], 0
		return nil
	}))
	return out, nil
}

// produce appends one batch, unless it is out of turn, or has been stored before.
func (s *state) produce(req *command.Commit, b encoded.Produced, records []encoded.ParsedDraft) encoded.Outcome {
	t, partition, err := s.destination(records)
	if err != nil {
		return encoded.Outcome{Error: err}
	}
	var id dedupID
	var row producerRow
	count := int64(len(records))
	if b.Producer >= 0 {
		id = producerID(*req.Extras.KeyOwner, b.Producer, t, partition)
		row, _ = lookUpRecent[producerRow](s.batch.Reader, s.Period, id)
		for _, old := range row.Batches {
			if row.Epoch == b.Epoch && old.Sequence == b.Sequence && old.Records == count {
				return encoded.Outcome{
					Committed: api.Committed{First: old.First, Last: old.First + api.Position(count-1), Replayed: true},
					Offsets:   []encoded.BaseOffset{{Topic: t.Name, Partition: partition, Offset: old.Offset, Records: count}},
				}
			}
		}
		if err := s.checkSequence(t, row, b); err != nil {
			return encoded.Outcome{Error: err}
		}
	}
	if req.FullDisk != "" {
		return encoded.Outcome{Error: DiskFull(req.FullDisk)}
	}
	s.precheck, s.offsets = precheckOf(nil, 0), commitOffsets{wanted: true}
	done, err := s.commit(&encoded.ParsedCommit{Records: records})
	if err == nil && b.Producer >= 0 {
		if row.Epoch != b.Epoch {
			row = producerRow{Epoch: b.Epoch}
		}
		kept := row.Batches[max(0, len(row.Batches)-rememberedBatches+1):]
		row.Batches = append(kept, producedBatch{b.Sequence, count, s.offsets.list[0].Offset, done.First})
		s.remember(id, row)
	}
	return encoded.Outcome{Committed: done, Error: err, Offsets: s.offsets.list}
}

// destination returns the one partition that a batch's records are for.
func (s *state) destination(records []encoded.ParsedDraft) (*log.Topic, int, *api.Error) {
	elsewhere := func(d encoded.ParsedDraft) bool {
		return d.Partition < 0 || d.Partition != records[0].Partition || d.Topic != records[0].Topic
	}
	if len(records) == 0 || slices.ContainsFunc(records, elsewhere) {
		return nil, 0, validate.Invalid("records", "a producer's batch needs records, all for one partition")
	}
	t, err := s.log.Find(records[0].Topic)
	return t, records[0].Partition, err
}

// checkSequence refuses a batch that does not follow those in row.
//
// Kafka lets a producer that it does not know start at any number. But if the first batch was
// lost in an election, that would store the second ahead of it.
func (s *state) checkSequence(t *log.Topic, row producerRow, b encoded.Produced) *api.Error {
	conflict := func(field, format string, args ...any) *api.Error {
		err := api.ErrConflict.Errorf(format, args...)
		err.Field, err.Topic = field, t.Name
		return err
	}
	known := len(row.Batches) > 0
	var next int32
	if known && row.Epoch == b.Epoch {
		next = row.Batches[len(row.Batches)-1].next()
	}
	switch {
	case b.Epoch < row.Epoch:
		return conflict(encoded.FieldEpoch, "producer %d sent epoch %d, and has reached epoch %d", b.Producer, b.Epoch, row.Epoch)
	case b.Sequence == next:
		return nil
	case !known && (b.Producer/producersPerMilli < s.Cutoff(api.IdempotencyWindow) || t.Replaced != 0):
		// Clients recover from this error by starting at 0 again, whereas a gap is fatal to some.
		return conflict(encoded.FieldProducer, "producer %d has not written to this partition lately; start a new epoch at sequence number 0", b.Producer)
	}
	return conflict(encoded.FieldSequence, "producer %d sent sequence number %d, and the next is %d", b.Producer, b.Sequence, next)
}
