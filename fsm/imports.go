package fsm

import (
	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

// An import's progress is a row that moves in the same commit as its records, so a sender
// that was killed can go on. Unlike an idempotency key it never expires: it stays until
// the import is ended, or its topic deleted.

// OwnedImport names an import. Each owner has its own, as with idempotency keys.
type OwnedImport struct {
	wire.ImportRequest
	Owner string `json:"owner,omitzero"`
}

// ImportStep goes with a batch of one commit.
type ImportStep struct {
	OwnedImport
	From int64         `json:"from,omitzero"`
	To   wire.Progress `json:"to"`
}

// maxListedImports bounds a listing.
const maxListedImports = 100

func importsOf(t *log.Topic) []byte { return store.Imports.Key(uint64(t.Origin)) }

func importKey(t *log.Topic, owner, name string) []byte {
	return append(importsOf(t), owner+"\x00"+name...)
}

// checkImport refuses a step that does not start where its import stands. Step may be nil.
func (s *state) checkImport(step *ImportStep) *api.Error {
	if step == nil {
		return nil
	}
	t, err := s.log.Find(step.Topic)
	if err != nil {
		return err
	}
	var stored wire.Progress
	if value, ok := s.batch.Get(importKey(t, step.Owner, step.Import)); ok {
		stored = store.Decode[wire.Progress](value)
	}
	if stored.Rows != step.From {
		return api.ErrConflict.Errorf("import %q has %d rows, and not %d; another run has gone on with it, or ended it", step.Import, stored.Rows, step.From)
	}
	return nil
}

func (s *state) moveImport(step *ImportStep, outcome encoded.Outcome) {
	if step != nil && outcome.Error == nil {
		s.batch.Set(importKey(s.log.Named(step.Topic), step.Owner, step.Import), store.Encode(step.To))
	}
}

func (s *state) endImport(req *OwnedImport) (*wire.Empty, *api.Error) {
	t, err := s.log.Find(req.Topic)
	if err != nil {
		return nil, err
	}
	s.batch.Delete(importKey(t, req.Owner, req.Import))
	return none, nil
}

// Imports lists an owner's first unfinished imports into a topic whose names have a prefix.
func (v *View) Imports(t *log.Topic, owner, prefix string) (list []wire.Import) {
	nameAt := len(importKey(t, owner, ""))
	for key, value := range v.Rows.Prefixed(importKey(t, owner, prefix)) {
		list = append(list, wire.Import{Import: string(key[nameAt:]), Progress: store.Decode[wire.Progress](value)})
		if len(list) == maxListedImports {
			break
		}
	}
	return list
}
