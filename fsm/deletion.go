package fsm

import (
	"fmt"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/log"
	"github.com/logd/logd/schedules"
)

// confirmation returns a text that changes when a topic gains a record or a schedule, or another
// topic takes its name.
func confirmation(t *log.Topic, scheduled *schedules.Catalog) string {
	text := fmt.Sprintf("%d-%d", t.ID, t.HighWaterMark)
	if n := scheduled.Totals(t.ID).Serial; n > 0 {
		text += fmt.Sprintf("-%d", n)
	}
	return text
}

func checkDeletable(t *log.Topic) *api.Error {
	if t.Owner == "" {
		return nil
	}
	owner, remedy := t.Owner.Key(), "rebuild the projection to empty it, or delete the projection first"
	if owner.Type == api.Saga {
		remedy = "delete the saga first"
	}
	err := api.ErrWrongState.Errorf("topic %q is a table of %s %q; %s", t.Name, owner.Type, owner.Name, remedy)
	err.Topic = t.Name
	return err
}

// PreviewDeletion returns what deleting a topic would remove. The caller fills in the
// Topic field.
func (v *View) PreviewDeletion(t *log.Topic) (*api.TopicDeletion, *api.Error) {
	if err := checkDeletable(t); err != nil {
		return nil, err
	}
	out := new(api.TopicDeletion)
	if v.Uses(2) {
		out.Confirm = confirmation(t, v.Schedules)
	}
	for c := range v.Consumers.All() {
		loss := c.PreviewErasure(v.Env, t.Name)
		if old := v.Consumers.OldVersion(c); old != nil {
			also := old.PreviewErasure(v.Env, t.Name)
			loss.Reads, loss.Skipped = loss.Reads || also.Reads, loss.Skipped+also.Skipped
		}
		if loss.Reads || loss.DeadLetters+loss.Skipped > 0 {
			out.DeadLetters, out.Skipped, out.Consumers = out.DeadLetters+loss.DeadLetters, out.Skipped+loss.Skipped, append(out.Consumers, loss)
		}
	}
	return out, nil
}

func (s *state) deleteTopic(req *command.DeleteTopic) (*command.None, *api.Error) {
	t, err := s.log.Find(req.Topic)
	if err == nil {
		err = checkDeletable(t)
	}
	if err != nil {
		return nil, err
	}
	if req.Confirm != "" && req.Confirm != confirmation(t, s.schedules.Catalog) {
		err := api.ErrConflict.Errorf("topic %q has been appended to or made again since the preview, so it was not deleted; preview it again", t.Name)
		err.Topic, err.Position = t.Name, t.HighWaterMark
		return nil, err
	}
	s.removeTopics([]string{t.Name}, func() { s.log.Delete(t.ID) })
	if s.Uses(2) {
		s.eraseOutsideLog(t)
	}
	return none, nil
}

// eraseOutsideLog removes a deleted topic's imports, and what consumers keep of its
// records.
func (s *state) eraseOutsideLog(t *log.Topic) {
	s.batch.DeletePrefix(importsOf(t))
	for _, c := range slices.Collect(s.consumers.AllVersions()) {
		if c.MayHaveRead(t.Name) {
			c = c.Clone()
			c.EraseTopic(s.env, t.Name)
			s.put(c)
		}
	}
}

// removeTopics lets the topics' consumers count what they lose, and then calls remove,
// which deletes or replaces the topics.
func (s *state) removeTopics(names []string, remove func()) {
	var affected []*consumers.Consumer
	clones, backlog := map[consumers.ID]*consumers.Consumer{}, consumers.BacklogCache{}
	for _, name := range names {
		consumers.ForgetEmitted(s.env, s.batch, s.log.Named(name).ID)
		s.log.Garbage = append(s.log.Garbage, s.schedules.DeleteTopic(s.log.Named(name).ID)...)
		for _, c := range s.consumers.Readers(name) {
			if clones[c.ID] == nil {
				clones[c.ID] = c.Clone()
				affected = append(affected, clones[c.ID])
			}
			s.steps.Add(1)
			clones[c.ID].NoteRemovedTopic(s.env, s.log.Named(name), backlog)
		}
	}
	remove()
	for _, c := range affected {
		s.put(c)
	}
}
