package fsm

import (
	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/log"
)

func (s *state) putKeySnapshot(req *command.PutKeySnapshot) (*command.None, *api.Error) {
	t, err := s.log.Find(req.Topic)
	if err != nil {
		return nil, err
	}
	return none, s.log.PutKeySnapshot(t, req.Name, req.Version, log.KeySnapshot{Position: req.Position, State: req.State})
}
