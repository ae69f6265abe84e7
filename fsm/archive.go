package fsm

import (
	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/store"
)

// MarkArchived records the progress of the archive.
var MarkArchived = jsonCommand(markArchivedNumber, (*state).markArchived).Since(2)

const markArchivedNumber = 105

func (s *state) markArchived(mark *command.MarkArchived) (*command.None, *api.Error) {
	a := &s.Archive
	if mark.Term != s.term {
		return nil, api.ErrUnavailable.Errorf("the mark is from term %d, but the leader has changed", mark.Term)
	}
	switch {
	case a.Marked == 0:
		a.Changed, a.BehindSince = s.index, s.Time
	case !a.Behind():
		a.BehindSince = s.Time
	case mark.Restorable():
		a.BehindSince = max(a.BehindSince, mark.Cut)
	}
	a.Mark, a.Marked = *mark, s.index
	from, to := store.Unarchived.Key(), store.Unarchived.Key(min(mark.Through, s.index)+1)
	for range s.batch.Rows(from, to) { // Most marks cover none, and need leave no tombstone.
		s.batch.DeleteRange(from, to)
		break
	}
	return none, nil
}

// noteUnarchived is called for each command.
func (s *state) noteUnarchived(number byte) {
	if a := &s.Archive; a.Marked != 0 && number != markArchivedNumber {
		if !a.Behind() {
			a.BehindSince = s.Time
		}
		a.Changed = s.index
	}
}

// keepErasureForArchive holds an erasure until a mark covers it. The topic's own record of it will
// not do, since the topic may be deleted first, and a restore may undo that.
func (s *state) keepErasureForArchive(e *erasure, tombstone api.Position) {
	if s.Archive.Marked != 0 {
		s.batch.Set(store.Unarchived.Key(s.index, uint64(tombstone)), store.Encode(command.ArchivedErasure{
			Index: s.index, Topic: e.Topic, TopicID: uint64(e.TopicID), Key: e.Key, Through: e.Record.Through,
		}))
	}
}

// forgetArchive is for a new history, which has an archive of its own.
func (s *state) forgetArchive() {
	s.Archive = command.ArchiveState{}
	s.batch.DeletePrefix(store.Unarchived.Key())
}

// UnarchivedErasures returns the erasures that no mark covers, of whole entries in a span, until
// it has limit or more.
func (v *View) UnarchivedErasures(after, through uint64, limit int) (erasures []command.ArchivedErasure) {
	for _, value := range v.Rows.Rows(store.Unarchived.Key(after+1), store.Unarchived.Key(through+1)) {
		e := store.Decode[command.ArchivedErasure](value)
		if len(erasures) >= limit && e.Index != erasures[len(erasures)-1].Index {
			break
		}
		erasures = append(erasures, e)
	}
	return erasures
}
