package fsm

import (
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/consumers/jobs"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/log"
)

// The commands with which the leader looks after cold records.
var (
	PutSegment = jsonCommand(100, (*state).putSegment).Since(2)
	FillCopies = jsonCommand(101, (*state).fillCopies).Since(2)
)

// SegmentCommand returns the argument that lists a segment.
func SegmentCommand(topic log.TopicID, s log.Segment) *command.PutSegment {
	return &command.PutSegment{Topic: uint64(topic), After: s.After, Through: s.Through, Records: s.Records, Object: s.Object, Checksum: s.Checksum}
}

// SegmentOf returns the segment that an argument lists.
func SegmentOf(req *command.PutSegment) log.Segment {
	return log.Segment{After: req.After, Through: req.Through, Records: req.Records, Object: req.Object, Checksum: req.Checksum}
}

func (s *state) putSegment(req *command.PutSegment) (*command.None, *api.Error) {
	id, segment := log.TopicID(req.Topic), SegmentOf(req)
	switch {
	case req.Term != s.term || s.log.Topic(id) == nil:
	case req.Replaces == "" && s.log.AddSegment(id, segment, req.Archive),
		req.Replaces != "" && s.log.ReplaceSegment(id, req.Replaces, segment, req.Archive):
		return none, nil
	}
	return nil, api.ErrConflict.Errorf("the leader or the topic changed while %s was uploaded", req.Object)
}

func (s *state) fillCopies(req *command.FillCopies) (*command.None, *api.Error) {
	t := s.log.Topic(log.TopicID(req.Topic))
	if t == nil {
		return none, nil
	}
	for _, filled := range req.Copies {
		s.batch.Delete(t.StubCopyKey(log.StubCopy{Position: filled.Position, Consumer: filled.Consumer}))
		c := s.consumers.Get(consumers.ID(filled.Consumer))
		if c == nil || !c.IsQueue() {
			continue
		}
		if rec, ok := c.Copy(s.env.Rows, filled.Position); ok && rec.IsStub() && rec.WholeBytes == len(filled.Body) && encoded.Body(filled.Body).Parse(new(encoded.Fields)) {
			rec.Body, rec.WholeBytes = filled.Body, 0
			s.batch.Set(c.CopyKey(rec.Position), jobs.EncodeCopy(&rec))
		}
	}
	return none, nil
}

// The size of a [FillCopies] command.
const (
	maxFilledCopies = 256
	maxFilledBytes  = 1 << 20
)

// hasCopy reports whether a listed copy still exists. One that does not must not wait for the archive.
func (v *View) hasCopy(listed log.StubCopy) bool {
	c := v.Consumers.Get(consumers.ID(listed.Consumer))
	if c == nil || !c.IsQueue() {
		return false
	}
	_, found := c.Copy(v.Rows, listed.Position)
	return found
}

// PlanFill returns the next command for a topic's dead letters that lack their bodies, or nil.
func (v *View) PlanFill(t *log.Topic) *command.FillCopies {
	req, bytes := &command.FillCopies{Topic: uint64(t.ID)}, 0
	for c := range v.StubCopies(t) {
		filled := command.FilledCopy{Consumer: c.Consumer, Position: c.Position}
		if rec, held := v.Get(t, c.Position); held && v.hasCopy(c) {
			filled.Body, bytes = slices.Clone(v.Whole(&rec).Body), bytes+rec.Size()
		}
		if req.Copies = append(req.Copies, filled); len(req.Copies) == maxFilledCopies || bytes >= maxFilledBytes {
			break
		}
	}
	if req.Copies == nil {
		return nil
	}
	return req
}
