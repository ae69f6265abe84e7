package auth

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/internal/protocol/access"
	"github.com/logd/logd/internal/protocol/wire"
)

// rule authorises an operation for a caller that has the operation's right on some topic.
type rule struct {
	// anyRight also admits callers that have that right on no topic.
	anyRight bool
	before   func(*call) error
	// after filters the reply, or refuses it.
	after func(c *call, out any) error
}

var rules = func() map[*wire.Op]rule {
	t := map[*wire.Op]rule{}
	set := func(r rule, ops ...*wire.Op) {
		for _, op := range ops {
			t[op] = r
		}
	}

	set(rule{anyRight: true, before: putTopic, after: filterReply}, wire.PutTopic.Op)
	set(rule{before: onTopic, after: filterReply},
		wire.GetTopic.Op, wire.DeleteTopic.Op, wire.PreviewTopicDeletion.Op, wire.CompactTopic.Op,
		wire.Read.Op, wire.GetRecord.Op, wire.Seek.Op, wire.Latest.Op, wire.Lookup.Op, wire.State.Op)
	set(rule{before: onTopic}, wire.ImportRecords.Op, wire.ListImports.Op, wire.EndImport.Op)
	set(rule{before: onTopic}, wire.GetKeySnapshot.Op, wire.PutKeySnapshot.Op)
	set(rule{before: onTopic}, wire.PutSchedule.Op, wire.CancelSchedule.Op, wire.GetSchedule.Op, wire.ListSchedules.Op)
	set(rule{before: onTopic}, wire.Erase.Op)
	set(rule{before: readAll}, wire.ReadAll.Op)
	set(rule{anyRight: true, before: commit, after: commitOutcomes}, wire.Commit.Op)
	set(rule{}, wire.GetReceipt.Op)
	set(rule{after: filterReply}, wire.ListTopics.Op, wire.ListConsumers.Op, wire.ListInstances.Op)

	set(rule{before: declare, after: checkReply}, wire.Declare.Op)
	set(rule{before: onConsumer((*call).mayWait), after: filterReply}, wire.Wait.Op)
	set(rule{before: onConsumer((*call).maySee), after: checkReply}, wire.GetConsumer.Op, wire.Skipped.Op, wire.DeadLetters.Op)
	set(rule{before: run, after: checkReply},
		wire.Poll.Op, wire.Heartbeat.Op, wire.Release.Op, wire.Leave.Op, wire.Fail.Op, wire.Align.Op, wire.Cleared.Op, wire.PassOver.Op,
		wire.Receive.Op, wire.Ack.Op, wire.Nack.Op, wire.Extend.Op)
	set(rule{before: keepAlive}, wire.KeepAlive.Op)
	set(rule{before: consult}, wire.Consult.Op)
	set(rule{before: manage},
		wire.DeleteConsumer.Op, wire.Pause.Op, wire.Resume.Op, wire.ResumePastPoison.Op, wire.ResumePastGap.Op,
		wire.PurgeDeadLetters.Op, wire.Redrive.Op)
	set(rule{before: rebuild}, wire.Rebuild.Op)
	set(rule{anyRight: true, before: reset, after: checkReply}, wire.Reset.Op)

	set(rule{anyRight: true}, wire.GetCluster.Op) // Every client needs it to find the leader.
	set(rule{anyRight: true}, wire.WhoAmI.Op)
	set(rule{}, wire.GetStatus.Op, wire.GetArchive.Op, wire.Metrics.Op)
	set(rule{before: onAllTopics},
		wire.InitCluster.Op, wire.GetHash.Op, wire.RemoveMember.Op, wire.ReplaceMember.Op, wire.Transfer.Op, wire.Verify.Op,
		wire.Backup.Op, wire.SyncArchive.Op, wire.Profile.Op, wire.CreateToken.Op, wire.ListTokens.Op, wire.RevokeToken.Op, wire.ConfirmToken.Op)
	return t
}()

// requestField returns the request's field with this name and type, or the request itself if it has that
// type, or else nil.
func requestField[T any](c *call, name string) *T {
	if whole, ok := c.In.(*T); ok {
		return whole
	}
	if field := reflect.ValueOf(c.In).Elem().FieldByName(name); field.IsValid() {
		return field.Addr().Interface().(*T)
	}
	return nil
}

func (c *call) key() api.ConsumerKey { return *requestField[api.ConsumerKey](c, "ConsumerKey") }

func onAllTopics(c *call) error {
	if !c.hasAll(c.Op.Right) {
		return c.forbidden(`the %s right on "*"`, c.Op.Right)
	}
	return nil
}

func onTopic(c *call) error {
	if err := c.need(c.Op.Right, *requestField[string](c, "Topic")); err != nil {
		return err
	}
	return freshness(c)
}

// putTopic lets a reader or writer of a topic declare it with unchanged settings, as programs do
// when they start.
func putTopic(c *call) error {
	topic := c.In.(*wire.PutTopicRequest).Topic
	if !c.has(wire.RightRead, topic) && !c.has(wire.RightAppend, topic) {
		return c.need(wire.RightAdmin, topic)
	}
	c.Unchanged = !c.has(wire.RightAdmin, topic)
	return nil
}

// readAll refuses a read that includes a forbidden topic. It does not filter, because a reader of
// all topics relies on missing nothing.
func readAll(c *call) error {
	req := c.In.(*wire.ReadAllRequest)
	topics := req.Topics
	// This is how a client asks for the head, and its page is empty.
	headOnly := reflect.DeepEqual(req.Selection, wire.Selection{Start: api.StartLatest})
	if len(topics) == 0 && !headOnly && !c.hasAll(wire.RightRead) {
		return api.ErrForbidden.Errorf(`token %q lacks the read right on "*", which a read of all topics needs; name the topics`, c.caller.Name)
	}
	if err := c.need(wire.RightRead, topics...); err != nil {
		return err
	}
	return freshness(c)
}

// freshness checks the consumers that a read names, by lease or by wait_for.
func freshness(c *call) error {
	f := requestField[wire.Freshness](c, "Freshness")
	if f != nil && f.Lease != "" {
		if err := c.checkLeaseOrReceipt(f.Lease); err != nil {
			return err
		}
	}
	if f != nil && f.WaitFor != "" {
		kind, name, _ := strings.Cut(f.WaitFor, "/")
		return c.checkByKey(api.ConsumerKey{Type: api.ConsumerType(kind), Name: name}, 0, c.mayWait)
	}
	return nil
}

func onConsumer(check func(*call, *api.ConsumerSettings) error) func(*call) error {
	return func(c *call) error {
		return c.checkByKey(c.key(), 0, func(s *api.ConsumerSettings) error { return check(c, s) })
	}
}

// afterSync syncs with the leader before the check. It is for operations that are rare and cannot
// be undone.
func afterSync(c *call, check func(*call) error) error {
	if err := c.sync(); err != nil {
		return err
	}
	return check(c)
}

func run(c *call) error { return c.actOn(wire.RightConsume, wire.RightAppend, c.mayRun) }

// keepAlive needs the right to run each of its consumers.
func keepAlive(c *call) error {
	c.Scope = &access.Scope{Topics: c.patterns(wire.RightConsume), Tables: c.patterns(wire.RightAppend)} // The engine names each target.
	for _, in := range c.In.(*wire.KeepAliveRequest).Instances {
		target := access.Target{ConsumerKey: in.ConsumerKey, Instance: in.Instance}
		if err := c.checkConsumer(func() (*api.ConsumerSettings, error) { return c.state.Targeted(target) }, c.mayRun); err != nil {
			return err
		}
	}
	return nil
}

// consult needs the right to make the read that it announces, because the projection's report then
// reveals facts about that topic.
func consult(c *call) error {
	if topic := c.In.(*wire.ConsultRequest).Topic; topic != "" {
		if err := c.need(wire.RightRead, topic); err != nil {
			return err
		}
	}
	return run(c)
}

func manage(c *call) error {
	return afterSync(c, func(c *call) error { return c.actOn(wire.RightAdmin, wire.RightAdmin, c.mayManage) })
}

// declare needs rights on both the consumer's old topics and its new ones.
func declare(c *call) error {
	req := c.In.(*wire.DeclareRequest)
	written := req.Tables
	if timers := consumers.TimersTopic(req.ConsumerKey); slices.Contains(req.Topics, timers) {
		written = append([]string{timers}, written...)
	}
	if err := cmp.Or(c.need(wire.RightConsume, req.Topics...), c.need(wire.RightAppend, written...)); err != nil {
		return err
	}
	return afterSync(c, run)
}

// rebuild also checks the version that it names, whose topics and tables it may restore.
func rebuild(c *call) error {
	if err := manage(c); err != nil {
		return err
	}
	return c.checkByKey(c.key(), c.In.(*wire.RebuildRequest).Version, c.mayManage)
}

// reset needs only the consume right for a group, because that is how its members seek.
func reset(c *call) error {
	switch group := c.key().Type == api.Group || c.key().Type == api.Kafka; {
	case group && c.hasAny(wire.RightConsume):
		return afterSync(c, run)
	case group:
		return c.forbidden("the consume right")
	case !c.hasAny(wire.RightAdmin):
		return c.forbidden("the admin right")
	}
	return manage(c)
}

// filterReply removes from a reply the topics and consumers that the caller may not see.
func filterReply(c *call, out any) error {
	filter := func(t *api.Topic) {
		t.SlowestConsumers = slices.DeleteFunc(t.SlowestConsumers, func(l api.ConsumerLag) bool { return !c.mayList(l.ConsumerKey) })
	}
	switch out := out.(type) {
	case *api.Topic:
		filter(out)
	case *wire.PutTopicReply:
		if filter(&out.Topic); !c.has(wire.RightRead, out.Name) {
			out.Topic = api.Topic{Name: out.Name, TopicSettings: out.TopicSettings}
		}
	case *api.TopicDeletion:
		filter(&out.Topic)
		out.Consumers = slices.DeleteFunc(out.Consumers, func(l api.ConsumerLoss) bool { return !c.mayList(l.ConsumerKey) })
	case *wire.TopicList:
		out.Topics = slices.DeleteFunc(out.Topics, func(t api.Topic) bool { return !c.has(wire.RightRead, t.Name) })
		for i := range out.Topics {
			filter(&out.Topics[i])
		}
	case *wire.ConsumerList:
		out.Consumers = slices.DeleteFunc(out.Consumers, func(r api.Report) bool {
			// A Kafka group may read topics that it does not name.
			return !c.hasEach(wire.RightConsume, r.Settings.Topics) || r.Type == api.Kafka && !c.mayList(r.ConsumerKey)
		})
	case *wire.WaitReply:
		if held := out.Checkpoints; held != nil {
			held.Rows = slices.DeleteFunc(held.Rows, func(r wire.CheckpointRow) bool { return !c.has(wire.RightRead, r.Topic) })
		}
	case *wire.InstanceList:
		for i := range out.Instances {
			in := &out.Instances[i]
			in.Consumers = slices.DeleteFunc(in.Consumers, func(key api.ConsumerKey) bool { return !c.mayList(key) })
			in.Partitions = slices.DeleteFunc(in.Partitions, func(p api.OwnedPartition) bool {
				// An outgoing version may have other topics than the consumer.
				return !slices.Contains(in.Consumers, p.ConsumerKey) || !c.has(wire.RightConsume, p.Topic)
			})
		}
		out.Instances = slices.DeleteFunc(out.Instances, func(in api.Instance) bool { return len(in.Consumers) == 0 })
	}
	return nil
}

// checkReply checks the topics that a consumer's reply contains. The consumer may have been given
// other topics while the request waited, and its lists may hold records of topics that it read
// earlier.
func checkReply(c *call, out any) error {
	var topics []string
	switch out := out.(type) {
	case *api.Report:
		topics = out.Settings.Topics
	case *wire.DeclareReply:
		return checkReply(c, &out.Report)
	case *wire.PollReply: // Every record is within a lease.
		return checkReply(c, &out.Assignment)
	case *wire.Assignment:
		for _, l := range out.Leases {
			topics = append(topics, l.Topic)
		}
	case *wire.ReceiveReply:
		for _, d := range out.Deliveries {
			topics = append(topics, d.Record.Topic)
		}
	case *wire.DeadLetterList:
		for _, d := range out.DeadLetters {
			topics = append(topics, d.Record.Topic)
		}
	case *wire.SkippedList:
		for _, s := range out.Skipped {
			topics = append(topics, s.Topic)
		}
	}
	return c.maySee(&api.ConsumerSettings{Topics: topics})
}
