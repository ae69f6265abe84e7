package engine

import (
	"cmp"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

// maxListedImports bounds a listing.
const maxListedImports = 100

// checkImport validates an import's names, and refuses it while the cluster's format has
// no imports.
func (c *call) checkImport(req *wire.ImportRequest) error {
	if err := check(validate.Name("topic", req.Topic), validate.Name("import", req.Import)); err != nil {
		return err
	}
	_, err := adaptToFormat(c.ctx, c.Engine, fsm.EndImport, c.importCommand(req))
	return err
}

func (c *call) importCommand(req *wire.ImportRequest) *command.Import {
	return &command.Import{Topic: req.Topic, Name: req.Import, Owner: c.keyOwner()}
}

func (c *call) listImports(req *wire.ImportRequest) (*wire.ImportList, error) {
	if err := c.checkImport(req); err != nil {
		return nil, err
	}
	return query(c, func(v *fsm.View) (*wire.ImportList, error) {
		t, err := v.Find(req.Topic)
		if err != nil {
			return nil, err
		}
		out := new(wire.ImportList)
		for name, progress := range v.Imports(t, c.keyOwner(), req.Import) {
			out.Imports = append(out.Imports, wire.Import{Import: name, Progress: wire.Progress(progress)})
			if len(out.Imports) == maxListedImports {
				break
			}
		}
		return out, nil
	})
}

func (c *call) importRecords(req *wire.ImportRecordsRequest) (*api.Committed, error) {
	err := cmp.Or(c.checkImport(&req.ImportRequest), check(required("records", len(req.Records) > 0), validate.Text("digest", req.Digest, api.MaxNameBytes)))
	if err != nil {
		return nil, err
	}
	if req.From < 0 || req.Rows <= req.From {
		return nil, validate.Invalid("rows", "it is %d, and must be above from, which is %d and cannot be negative", req.Rows, req.From)
	}
	commit := api.Commit{Records: make([]api.Draft, len(req.Records)), IdempotencyKey: req.IdempotencyKey}
	for i, d := range req.Records {
		if d.Topic != "" && d.Topic != req.Topic {
			return nil, validate.Invalid("records", "record %d is for topic %.200q, and the import for %q", i, d.Topic, req.Topic)
		}
		d.Topic = req.Topic
		commit.Records[i] = d
	}
	batch, err := encoded.EncodeCommit(nil, &commit)
	if err != nil {
		return nil, err
	}
	out, err := c.commitWith(&batch, command.CommitExtras{Import: &command.ImportStep{Import: *c.importCommand(&req.ImportRequest), From: req.From, To: command.ImportProgress(req.Progress)}})
	if err != nil {
		return nil, err
	}
	return &out.Outcomes[0].Committed, check(out.Outcomes[0].Error)
}

func (c *call) endImport(req *wire.ImportRequest) (*wire.Empty, error) {
	if err := c.checkImport(req); err != nil {
		return nil, err
	}
	return writeEmpty(c, fsm.EndImport, c.importCommand(req))
}
