package engine

import (
	"cmp"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/log"
)

func checkFold(f wire.Fold) *api.Error {
	return cmp.Or(validate.Name("topic", f.Topic), validate.Name("name", f.Name), validate.Name("version", f.Version))
}

func (c *call) getKeySnapshot(req *wire.KeySnapshotRequest) (*wire.KeySnapshot, error) {
	if err := check(checkFold(req.Fold), checkKey("key", req.Key)); err != nil {
		return nil, err
	}
	return readFromTopic(c, req.Topic, &req.Freshness, func(v *fsm.View, t *log.Topic) (*wire.KeySnapshot, error) {
		if err := t.CheckKeepsHistory(); err != nil {
			return nil, err
		}
		return new(wire.KeySnapshot(v.KeySnapshot(t, req.Key, req.Name, req.Version))), nil
	})
}

func (c *call) putKeySnapshot(req *wire.PutKeySnapshotRequest) (*wire.Empty, error) {
	if member, low := c.replica.LowDisk(); low { // Loads go on, and would use up what is kept for deletions.
		return nil, fsm.DiskFull(member)
	}
	put := &command.PutKeySnapshot{Topic: req.Topic, Name: req.Name, Version: req.Version, Position: req.Position, State: req.State}
	return writeEmpty(c, fsm.PutKeySnapshot, put, checkFold(req.Fold), required("position", req.Position != 0), validate.Text("state", req.State, api.MaxValueBytes))
}
