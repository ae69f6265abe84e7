package fsm_test

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/kafkagroups"
	"github.com/logd/logd/internal/testkit"
)

// The subject of these verbs is a group's ID, and their first word a member's. A refusal is shown
// as Kafka's code.
func init() {
	verbs["kafka-join"], verbs["kafka-assign"], verbs["kafka-leave"] = (*step).kafkaJoin, (*step).kafkaAssign, (*step).kafkaLeave
	verbs["kafka-commit"], verbs["kafka-expire"], verbs["kafka-show"] = (*step).kafkaCommit, (*step).kafkaExpire, (*step).kafkaShow
}

func kafkaJoinOf(caller kafkagroups.Caller, protocols, topics []string) kafkagroups.Join {
	req := kafkagroups.Join{Group: caller.Group, Identity: caller.Identity, ProtocolType: kafkagroups.ConsumerProtocol, SessionTimeout: time.Minute}
	req.Topics, req.RebalanceTimeout = topics, 2*time.Second
	for _, name := range protocols {
		req.Protocols = append(req.Protocols, kafkagroups.Protocol{Name: name, Metadata: fmt.Append(nil, topics)})
	}
	return req
}

func (s *step) kafkaCaller() kafkagroups.Caller {
	id := kafkagroups.Identity{MemberID: strings.TrimPrefix(s.words[0], "-"), InstanceID: s.take("instance")}
	return kafkagroups.Caller{Group: kafkagroups.Named(s.subject), Identity: id, Generation: int32(testkit.Must(strconv.Atoi(cmp.Or(s.take("generation"), "-1"))))}
}

func (s *step) showCodes(codes ...kafkagroups.Code) (string, error) {
	if slices.Max(codes) != 0 {
		return fmt.Sprint(s.words[0], ": refused with ", codes), nil
	}
	return "", nil
}

func (s *step) showResult(r *kafkagroups.Result) (string, error) {
	if r.Items == nil {
		return s.showCodes(r.Code)
	}
	return s.showCodes(r.Items...)
}

func (s *step) kafkaJoin() (string, error) {
	req := kafkaJoinOf(s.kafkaCaller(), strings.Split(cmp.Or(s.take("protocols"), "range"), ","), strings.Split(cmp.Or(s.take("topics"), "t"), ","))
	req.Fresh = slices.Contains(s.words, "fresh")
	return s.showCodes(mustRun(s.leader, fsm.JoinKafkaGroup, req).Code)
}

// kafkaAssign gives the caller partition 0 of topic t.
func (s *step) kafkaAssign() (string, error) {
	req := kafkagroups.Sync{Caller: s.kafkaCaller()}
	req.Assignments = map[string]kafkagroups.Assignment{req.MemberID: {Partitions: map[string][]int32{"t": {0}}}}
	return s.showResult(mustRun(s.leader, fsm.AssignKafkaGroup, req))
}

func (s *step) kafkaLeave() (string, error) {
	caller := s.kafkaCaller()
	return s.showResult(mustRun(s.leader, fsm.LeaveKafkaGroup, kafkagroups.Leave{Group: caller.Group, Members: []kafkagroups.Identity{caller.Identity}}))
}

// kafkaCommit takes offsets as topic:partition:offset.
func (s *step) kafkaCommit() (string, error) {
	req := kafkagroups.Commit{Caller: s.kafkaCaller()}
	for _, word := range s.words[1:] {
		var o kafkagroups.PartitionOffset
		testkit.Must(fmt.Sscan(strings.ReplaceAll(word, ":", " "), &o.Topic, &o.Partition, &o.Offset.Offset))
		req.Offsets = append(req.Offsets, o)
	}
	return s.showResult(mustRun(s.leader, fsm.CommitKafkaOffsets, req))
}

// kafkaExpire first lets a duration pass.
func (s *step) kafkaExpire() (string, error) {
	s.jump(testkit.Must(time.ParseDuration(s.words[0])))
	mustRun(s.leader, fsm.ExpireKafkaGroups, kafkagroups.Expire{Names: []string{s.subject}})
	return "", nil
}

func (s *step) kafkaShow() (out string, _ error) {
	s.read(func(v *fsm.View) {
		c, missing := v.Consumers.Find(kafkagroups.Named(s.subject).ConsumerKey)
		if out = "no group"; missing != nil {
			return
		}
		var members, offsets, pending []string
		for _, m := range c.KafkaMembers() {
			members = append(members, strings.Replace(m.MemberID, c.Kafka.Leader, c.Kafka.Leader+"*", len(c.Kafka.Leader)))
		}
		for _, o := range c.KafkaOffsets(v.Env) {
			offsets = append(offsets, fmt.Sprintf("%s:%d:%d", o.Topic, o.Partition, o.Offset.Offset))
		}
		for _, t := range c.Report(v.Env, func(err error) { s.t.Fatal(err) }).Topics {
			pending = append(pending, fmt.Sprint(t.Topic, ":", *cmp.Or(t.Pending, new(int64))))
		}
		out = fmt.Sprintf("%s %d %q %v offsets %v pending %v", c.Kafka.State, c.Kafka.Generation, c.Kafka.Protocol, members, offsets, pending)
	})
	return out, nil
}

// kafkaGroup sends one command to a Kafka group, mostly as a member of its current generation.
func (c *chaos) kafkaGroup() {
	caller := kafkagroups.Caller{Group: kafkagroups.Named(pick(c.world, "x", "x", "y")), Generation: -1}
	caller.MemberID, caller.InstanceID = c.instance(), pick(c.world, "", "", "", "static")
	c.read(func(v *fsm.View) {
		if con, missing := v.Consumers.Find(caller.ConsumerKey); missing == nil && len(con.Instances) > 0 {
			caller.Generation = con.Kafka.Generation - pick[int32](c.world, 0, 0, 0, 1)
		}
	})
	join := func() {
		req := kafkaJoinOf(caller, pick(c.world, []string{"p"}, []string{"q", "p"}, []string{"q"}), c.some("a", "b", "m"))
		req.Fresh, req.RebalanceTimeout = c.oneIn(2), 500*time.Millisecond
		try(c, fsm.JoinKafkaGroup, req)
	}
	commit := func() {
		offset := kafkagroups.PartitionOffset{Topic: c.topic(), Partition: int32(c.IntN(3)), Offset: kafkagroups.Offset{Offset: int64(c.IntN(12) - 1)}}
		try(c, fsm.CommitKafkaOffsets, kafkagroups.Commit{Caller: caller, Offsets: []kafkagroups.PartitionOffset{offset}})
	}
	pick(c.world, join, join, commit, commit, commit,
		func() {
			share := kafkagroups.Assignment{Data: []byte{0xff}, Partitions: map[string][]int32{"a": {0, 2}, "n": {1}}}
			try(c, fsm.AssignKafkaGroup, kafkagroups.Sync{Caller: caller, Assignments: map[string]kafkagroups.Assignment{c.instance(): share}})
		},
		func() {
			try(c, fsm.LeaveKafkaGroup, kafkagroups.Leave{Group: caller.Group, Members: []kafkagroups.Identity{caller.Identity, {MemberID: c.instance()}}})
		},
		pick(c.world,
			func() { try(c, fsm.DeleteKafkaGroup, caller.Group) },
			func() { try(c, fsm.ExpireKafkaGroups, kafkagroups.Expire{Names: []string{"x", "y"}}) },
			func() { _ = c.countedReset(command.Reset{ConsumerKey: caller.ConsumerKey, To: c.start()}) }, // It may be refused.
			func() { try(c, fsm.Leave, command.Leave{ConsumerKey: caller.ConsumerKey, Instance: caller.MemberID}) },
		),
	)()
	c.read(func(v *fsm.View) {
		for _, con := range v.Consumers.KafkaGroups() {
			c.checkKafkaGroup(con)
		}
	})
}

func (c *chaos) checkKafkaGroup(con *consumers.Consumer) {
	g := con.Kafka
	waits := g.State == kafkagroups.Preparing || g.State == kafkagroups.Completing
	led := g.State == kafkagroups.Stable || g.State == kafkagroups.Completing
	if (g.State == kafkagroups.Empty) != (len(con.Instances) == 0) || waits != (g.Until != 0) || led && con.InstanceNamed(g.Leader) == nil {
		c.t.Fatalf("%s is %+v, with members %+v", con.Key, g, con.KafkaMembers())
	}
}
