package engine

import (
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/log"
)

func describe(v *fsm.View, t *log.Topic) api.Topic {
	out := v.Describe(t)
	out.Schedules = v.Schedules.Describe(t.ID)
	out.SlowestConsumers = v.Consumers.Slowest(v.Env, t)
	return out
}

func describeNamed(name string) func(*fsm.View) (*api.Topic, error) {
	return func(v *fsm.View) (*api.Topic, error) {
		t, err := v.Find(name)
		if err != nil {
			return nil, err
		}
		return new(describe(v, t)), nil
	}
}

func (c *call) putTopic(req *wire.PutTopicRequest) (*wire.PutTopicReply, error) {
	if err := check(validate.Name("topic", req.Topic), log.CheckSettings(&req.TopicSettings), c.checkLocalLimits(req.Retention)); err != nil {
		return nil, err
	}
	if c.Unchanged {
		return query(c, func(v *fsm.View) (*wire.PutTopicReply, error) { return matchExistingTopic(v, req) })
	}
	put, err := writeAndWait(c, fsm.PutTopic, &command.PutTopic{Topic: req.Topic, TopicSettings: req.TopicSettings})
	if err != nil {
		return nil, err
	}
	t, err := readAfterWrite(c, describeNamed(req.Topic))
	if err != nil {
		return nil, err
	}
	return &wire.PutTopicReply{Topic: *t, Created: put.Created}, nil
}

// matchExistingTopic answers a caller that may not create or change the topic. It succeeds
// only if the topic already has the settings asked for.
func matchExistingTopic(v *fsm.View, req *wire.PutTopicRequest) (*wire.PutTopicReply, error) {
	problem := "does not exist, and creating it"
	if t := v.Named(req.Topic); t != nil {
		settings, unfit := t.With(&req.TopicSettings)
		if unfit == nil && settings == t.Settings && (req.Partitions == 0 || req.Partitions == len(t.Partitions)) {
			return &wire.PutTopicReply{Topic: describe(v, t)}, nil
		}
		problem = "has other settings than these, and changing them"
	}
	err := api.ErrForbidden.Errorf("topic %q %s needs the admin right on it; use a token that has it", req.Topic, problem)
	err.Topic = req.Topic
	return nil, err
}

func (c *call) getTopic(req *wire.TopicRequest) (*api.Topic, error) {
	if err := validate.Name("topic", req.Topic); err != nil {
		return nil, err
	}
	return query(c, describeNamed(req.Topic))
}

func (c *call) listTopics(*wire.Empty) (*wire.TopicList, error) {
	return query(c, func(v *fsm.View) (*wire.TopicList, error) {
		out := new(wire.TopicList)
		for t := range v.Visible() {
			out.Topics = append(out.Topics, describe(v, t))
		}
		return out, nil
	})
}

func (c *call) previewTopicDeletion(req *wire.TopicRequest) (*api.TopicDeletion, error) {
	return readFromTopic(c, req.Topic, &wire.Freshness{}, func(v *fsm.View, t *log.Topic) (*api.TopicDeletion, error) {
		out, err := v.PreviewDeletion(t)
		if err != nil {
			return nil, err
		}
		out.Topic = describe(v, t)
		return out, nil
	})
}

// deleteTopic returns once the consumers, too, have erased what they kept of the topic.
func (c *call) deleteTopic(req *wire.DeleteTopicRequest) (*wire.Empty, error) {
	if err := check(validate.Name("topic", req.Topic), validate.Text("confirm", req.Confirm, api.MaxNameBytes)); err != nil {
		return nil, err
	}
	_, err := writeAndWait(c, fsm.DeleteTopic, (*command.DeleteTopic)(req))
	if err != nil {
		return nil, err
	}
	out, err := awaitView(c, newLongPoll(eraseWait, fsm.AnyConsumer), func(v *fsm.View, last bool) (*wire.Empty, error) {
		for con := range v.Consumers.AllVersions() {
			if con.IsErasing(req.Topic) && last {
				return nil, errUnreported()
			} else if con.IsErasing(req.Topic) {
				return nil, errNotYet
			}
		}
		return &wire.Empty{}, nil
	})
	if err != nil {
		return nil, errUnreported()
	}
	return out, nil
}

// eraseWait is long enough to erase millions of dead letters and skipped records.
const eraseWait = time.Minute
