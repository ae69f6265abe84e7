package engine

import (
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/log"
)

func init() {
	handle(handlers, wire.KafkaNewProducer, (*call).newProducer)
	handle(handlers, wire.KafkaPutTopic, (*call).kafkaPutTopic)
}

func (c *call) newProducer(*wire.Empty) (*wire.Producer, error) {
	out, err := write(c, fsm.NewProducer, &command.None{})
	return (*wire.Producer)(out), err
}

func (c *call) kafkaPutTopic(req *wire.KafkaPutTopicRequest) (*wire.Empty, error) {
	if err := check(validate.Name("topic", req.Topic), log.CheckSettings(&req.TopicSettings)); err != nil {
		return nil, err
	}
	put := &command.PutTopic{Topic: req.Topic, TopicSettings: req.TopicSettings, Exists: &req.Exists, Automatic: req.Automatic}
	if req.DryRun {
		return query(c, func(v *fsm.View) (*wire.Empty, error) { return &wire.Empty{}, check(v.CheckPutTopic(put)) })
	}
	_, err := write(c, fsm.PutTopic, put)
	return &wire.Empty{}, err
}
