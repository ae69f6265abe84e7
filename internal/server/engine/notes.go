package engine

import (
	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

func (c *call) passOver(in *wire.PassOverRequest) (*wire.Empty, error) {
	req := passOverCommand(in)
	return note(c, fsm.PassOver, req, checkLeased(req.ConsumerKey), consumers.CheckPassOver(req))
}

func (c *call) consult(req *wire.ConsultRequest) (*wire.Empty, error) {
	var problem *api.Error
	if req.Type != api.Projection {
		problem = validate.Invalid("type", "only a projection is rebuilt, so a %s need not say what it reads", req.Type)
	} else if req.Topic != "" {
		problem = validate.Name("topic", req.Topic)
	}
	return note(c, fsm.Consult, (*command.Consult)(req), consumers.CheckKey(req.ConsumerKey), problem)
}

// note applies a command that format 1 has no place for. During a rolling upgrade it
// does nothing, so that the instances of upgraded programs go on.
func note[In any](c *call, cmd fsm.Command[In, command.None], in *In, checks ...*api.Error) (*wire.Empty, error) {
	if err := check(checks...); err != nil {
		return nil, err
	}
	if format, err := c.settleFormat(c.ctx); err != nil || format < 2 {
		return &wire.Empty{}, err
	}
	return writeEmpty(c, cmd, in)
}
