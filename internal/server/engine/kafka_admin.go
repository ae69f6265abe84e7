package engine

import (
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/wire"
)

func init() {
	handle(handlers, wire.KafkaNewProducer, (*call).newProducer)
}

func (c *call) newProducer(*wire.Empty) (*wire.Producer, error) {
	out, err := write(c, fsm.NewProducer, &command.None{})
	return (*wire.Producer)(out), err
}
