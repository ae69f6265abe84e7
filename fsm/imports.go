package fsm

import (
	"iter"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

// An import's progress is a row that is written in the same commit as its records, so a
// sender that was killed can resume. Unlike an idempotency key it never expires: it stays
// until the import is ended, or its topic is deleted.

func importsOf(t *log.Topic) []byte { return store.Imports.Key(uint64(t.Origin)) }

func importKey(t *log.Topic, owner, name string) []byte {
	return append(importsOf(t), owner+"\x00"+name...)
}

// checkImport refuses a step that does not start at the import's stored progress. Step may
// be nil.
func (s *state) checkImport(step *command.ImportStep) *api.Error {
	if step == nil {
		return nil
	}
	t, err := s.log.Find(step.Topic)
	if err != nil {
		return err
	}
	stored, _ := store.Lookup[command.ImportProgress](s.batch.Reader, importKey(t, step.Owner, step.Name))
	if stored.Rows != step.From {
		return api.ErrConflict.Errorf("import %q has %d rows, and not %d; another run has gone on with it, or ended it", step.Name, stored.Rows, step.From)
	}
	return nil
}

func (s *state) moveImport(step *command.ImportStep, outcome encoded.Outcome) {
	if step != nil && outcome.Error == nil {
		s.batch.Set(importKey(s.log.Named(step.Topic), step.Owner, step.Name), store.Encode(step.To))
	}
}

func (s *state) endImport(req *command.Import) (*command.None, *api.Error) {
	t, err := s.log.Find(req.Topic)
	if err != nil {
		return nil, err
	}
	s.batch.Delete(importKey(t, req.Owner, req.Name))
	return none, nil
}

// Imports yields an owner's unfinished imports into a topic whose names have a prefix.
func (v *View) Imports(t *log.Topic, owner, prefix string) iter.Seq2[string, command.ImportProgress] {
	return func(yield func(string, command.ImportProgress) bool) {
		nameAt := len(importKey(t, owner, ""))
		for key, value := range v.Rows.Prefixed(importKey(t, owner, prefix)) {
			if !yield(string(key[nameAt:]), store.Decode[command.ImportProgress](value)) {
				return
			}
		}
	}
}
