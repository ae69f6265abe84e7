package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/kafkagroups"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/server/liveness"
)

const (
	// maxKafkaRenewalPause is how long a waiting member may stay with a node that has lost its leader.
	maxKafkaRenewalPause = 3 * time.Second
	// Every kafkaExpiryInterval the leader expires groups, maxExpiringGroups in one command.
	kafkaExpiryInterval = 30 * time.Second
	maxExpiringGroups   = 64
)

func init() {
	handle(handlers, wire.JoinKafkaGroup, (*call).joinKafkaGroup)
	handle(handlers, wire.SyncKafkaGroup, (*call).syncKafkaGroup)
	handle(handlers, wire.KafkaHeartbeat, (*call).kafkaHeartbeat)
	handle(handlers, wire.LeaveKafkaGroup, writeKafkaGroup(fsm.LeaveKafkaGroup, (*kafkagroups.Leave).Check))
	handle(handlers, wire.CommitKafkaOffsets, writeKafkaGroup(fsm.CommitKafkaOffsets, (*kafkagroups.Commit).Check))
	handle(handlers, wire.DeleteKafkaGroup, writeKafkaGroup(fsm.DeleteKafkaGroup, (*kafkagroups.Group).Check))
	handle(handlers, wire.DescribeKafkaGroup, (*call).describeKafkaGroup)
	handle(handlers, wire.ListKafkaGroups, (*call).listKafkaGroups)
}

// writeKafkaGroup returns the handler of an operation that is one check and one command.
func writeKafkaGroup[In any](cmd fsm.Command[In, kafkagroups.Result], check func(*In) kafkagroups.Code) func(*call, *In) (*kafkagroups.Result, error) {
	return func(c *call, req *In) (*kafkagroups.Result, error) {
		if code := check(req); code != 0 {
			return &kafkagroups.Result{Code: code}, nil
		}
		return write(c, cmd, req)
	}
}

// ofKafkaGroup turns a read of one group into a read of a view. A group that does not exist is
// read as a dead one without members.
func ofKafkaGroup[Out any](c *call, g kafkagroups.Group, read func(*fsm.View, *consumers.Consumer) (*Out, error)) func(*fsm.View) (*Out, error) {
	return func(v *fsm.View) (*Out, error) {
		if err := v.CheckScope(c.Scope); err != nil {
			return nil, err
		}
		con, missing := v.Consumers.Find(g.ConsumerKey)
		if missing != nil {
			con = &consumers.Consumer{Kafka: consumers.KafkaGroup{State: kafkagroups.Dead}}
		}
		return read(v, con)
	}
}

// renewKafkaMember renews a member's session in the leader's memory. This node then holds every
// earlier commit.
func (c *call) renewKafkaMember(g kafkagroups.Group, memberID string) error {
	_, err := renew.ask(c.ctx, c.Engine, &renewQuestion{Scope: c.Scope, Instances: []liveness.Name{{ConsumerKey: g.ConsumerKey, Instance: memberID}}})
	return err
}

// awaitRebalance calls try whenever the group changes, until it returns something other than
// errNotYet. The member cannot send heartbeats meanwhile, so this renews it. The group's own
// timeouts end the wait.
func awaitRebalance[Out any](c *call, g kafkagroups.Group, memberID string, try func(*consumers.Consumer) (*Out, error)) (*Out, error) {
	renewed, due := time.Now(), time.Now()
	poll := newLongPoll(consumers.MaxDuration, fsm.Consumer(g.ConsumerKey))
	poll.due = &due
	return await(c, poll, func(bool) (*Out, error) {
		out, err := readLocal(c.Engine, ofKafkaGroup(c, g, func(_ *fsm.View, con *consumers.Consumer) (*Out, error) {
			if in := con.InstanceNamed(memberID); in != nil {
				due = renewed.Add(min(in.TTL/3, maxKafkaRenewalPause))
			}
			return try(con)
		}))
		if errors.Is(err, errNotYet) && !time.Now().Before(due) {
			renewed = time.Now()
			err = cmp.Or(c.renewKafkaMember(g, memberID), err)
		}
		return out, err
	})
}

func (c *call) joinKafkaGroup(in *kafkagroups.Join) (*kafkagroups.Joined, error) {
	req := *in
	refused := func(code kafkagroups.Code) *kafkagroups.Joined {
		return &kafkagroups.Joined{Code: code, MemberID: in.MemberID, Generation: -1}
	}
	if code := req.Check(); code != 0 {
		return refused(code), nil
	}
	if req.Fresh = req.MemberID == ""; req.Fresh {
		named, err := query(c, ofKafkaGroup(c, req.Group, func(_ *fsm.View, con *consumers.Consumer) (*kafkagroups.Joined, error) {
			return &kafkagroups.Joined{Code: kafkagroups.MemberIDRequired, MemberID: kafkagroups.NewMemberID(req.ClientID, con.Kafka.Generation), Generation: -1}, nil
		}))
		if err != nil || req.ConfirmID && req.InstanceID == "" {
			return named, err
		}
		req.MemberID = named.MemberID
	}
	admitted, err := writeAndWait(c, fsm.JoinKafkaGroup, &req)
	if err != nil {
		return nil, err
	} else if admitted.Code != 0 {
		return refused(admitted.Code), nil
	}
	return awaitRebalance(c, req.Group, req.MemberID, func(con *consumers.Consumer) (*kafkagroups.Joined, error) {
		g := &con.Kafka
		if _, code := con.KafkaMember(req.Identity); code != 0 {
			return refused(code), nil
		} else if g.Generation < admitted.Generation {
			return nil, errNotYet
		}
		out := &kafkagroups.Joined{MemberID: req.MemberID, Generation: g.Generation, Protocol: g.Protocol, Leader: g.Leader}
		if g.Leader == req.MemberID && admitted.FormerID != "" && g.Generation == admitted.Generation {
			out.Leader = admitted.FormerID // It must not assign, because the others would not hear of it.
		} else if g.Leader == req.MemberID {
			out.Members = con.KafkaMembers()
		}
		return out, nil
	})
}

func (c *call) syncKafkaGroup(req *kafkagroups.Sync) (*kafkagroups.Synced, error) {
	if code := req.Check(); code != 0 {
		return &kafkagroups.Synced{Code: code}, nil
	}
	var leads bool
	beat, err := c.renewAndCheck(&req.Caller, func(con *consumers.Consumer) { leads = con.AwaitsAssignments(req.MemberID) })
	if err == nil && beat.Code == 0 && leads {
		beat, err = writeAndWait(c, fsm.AssignKafkaGroup, req)
	}
	if err != nil {
		return nil, err
	} else if beat.Code != 0 {
		return &kafkagroups.Synced{Code: beat.Code}, nil
	}
	return awaitRebalance(c, req.Group, req.MemberID, func(con *consumers.Consumer) (*kafkagroups.Synced, error) {
		switch in, code := con.KafkaCaller(&req.Caller); {
		case code != 0:
			return &kafkagroups.Synced{Code: code}, nil
		case con.Kafka.Assigned:
			return &kafkagroups.Synced{Assignment: in.Kafka.Assignment.Data}, nil
		case con.Kafka.State == kafkagroups.Preparing:
			return &kafkagroups.Synced{Code: kafkagroups.RebalanceInProgress}, nil
		}
		return nil, errNotYet
	})
}

func (c *call) kafkaHeartbeat(req *kafkagroups.Caller) (*kafkagroups.Result, error) {
	if code := req.Check(); code != 0 {
		return &kafkagroups.Result{Code: code}, nil
	}
	return c.renewAndCheck(req, func(*consumers.Consumer) {})
}

// renewAndCheck renews a member, and says whether it must join again. It shows inspect the state
// that it judged by.
func (c *call) renewAndCheck(req *kafkagroups.Caller, inspect func(*consumers.Consumer)) (*kafkagroups.Result, error) {
	if err := c.renewKafkaMember(req.Group, req.MemberID); err != nil {
		return nil, err
	}
	return readLocal(c.Engine, ofKafkaGroup(c, req.Group, func(_ *fsm.View, con *consumers.Consumer) (*kafkagroups.Result, error) {
		inspect(con)
		_, code := con.KafkaCaller(req)
		if code == 0 && con.Kafka.State == kafkagroups.Preparing {
			code = kafkagroups.RebalanceInProgress
		}
		return &kafkagroups.Result{Code: code}, nil
	}))
}

func (c *call) describeKafkaGroup(req *kafkagroups.Group) (*kafkagroups.Description, error) {
	return query(c, ofKafkaGroup(c, *req, func(v *fsm.View, con *consumers.Consumer) (*kafkagroups.Description, error) {
		g := &con.Kafka
		return &kafkagroups.Description{State: g.State, ProtocolType: g.ProtocolType, Protocol: g.Protocol, Members: con.KafkaMembers(), Offsets: con.KafkaOffsets(v.Env)}, nil
	}))
}

func (c *call) listKafkaGroups(*wire.Empty) (*kafkagroups.List, error) {
	return query(c, func(v *fsm.View) (*kafkagroups.List, error) {
		out := new(kafkagroups.List)
		for _, con := range v.Consumers.KafkaGroups() {
			out.Groups = append(out.Groups, kafkagroups.Listing{Group: kafkagroups.Group{ConsumerKey: con.Key, ID: con.Kafka.ID}, ProtocolType: con.Kafka.ProtocolType})
		}
		return out, nil
	})
}

// expireKafkaGroups makes groups forget what they have not used for long, if this node leads. It
// goes by the wall clock, because a deadline on the elapsed one would keep an idle cluster writing.
func (e *Engine) expireKafkaGroups(ctx context.Context) {
	if !e.replica.Leading() {
		return
	}
	due := peek(e, func(v *fsm.View) (names []string) {
		v.Advance(e.replica.Now().UnixMilli(), v.Age) // as the next entry will find it
		for _, con := range v.Consumers.KafkaGroups() {
			if con.Abandoned(v.Env) || con.HasExpiredTopics(v.Env) {
				names = append(names, con.Key.Name)
			}
		}
		return names
	})
	for names := range slices.Chunk(due, maxExpiringGroups) {
		if _, _, err := propose(ctx, e, fsm.ExpireKafkaGroups, &kafkagroups.Expire{Names: names}, command.RequestID{}); err != nil {
			return // The next call tries again.
		}
	}
}
