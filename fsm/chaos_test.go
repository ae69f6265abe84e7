package fsm_test

import (
	"slices"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
)

// chaos sends every kind of command in random order, with leases and receipts of any age.
type chaos struct {
	*world
	leases   []api.Lease
	receipts []string
}

func (c *chaos) topic() string { return pick(c.world, "a", "b", "m", "n") }

func (c *chaos) instance() string { return pick(c.world, "A", "B", "C") }

func (c *chaos) key(types ...api.ConsumerType) api.ConsumerKey {
	return api.ConsumerKey{Type: pick(c.world, types...), Name: pick(c.world, "x", "y")}
}

func recent[T any](c *chaos, list []T) (item T) {
	if len(list) > 0 {
		item = list[len(list)-1-c.IntN(min(len(list), 6))]
	}
	return item
}

func (c *chaos) start() api.Start {
	return pick(c.world, api.Earliest(), api.Earliest(), api.Latest(), api.After(c.position()), api.From(c.position()), api.Since(c.now.Add(-time.Second)))
}

func (c *chaos) declaration() command.Declare {
	req := command.Declare{ConsumerKey: c.key(api.Projection, api.Projection, api.Group, api.Queue, api.Saga), Force: c.oneIn(2)}
	s := &req.ConsumerSettings
	s.Topics, s.Version, s.MaxAttempts = append(c.some("b", "m", "n"), "a")[c.IntN(2):], c.IntN(4), 1+c.IntN(2)
	s.Start, s.Types = pick(c.world, c.start(), c.start(), api.Start{Kind: api.StartNone}), c.some("x")
	s.OnGap, s.OnPoison = pick(c.world, "", api.PolicyHalt, api.PolicySkip), pick(c.world, "", api.PolicyHalt, api.PolicySkip)
	switch req.Type {
	case api.Queue:
		s.OrderedByKey, s.AckTimeout, s.MaxDeadLetters = new(req.Name == "x"), time.Second, 20
		return req
	case api.Projection:
		s.Tables, s.ResetHook = c.some("m", "n"), new(c.oneIn(4))
	case api.Saga:
		s.Tables, s.Topics = c.some("m", "n"), append(s.Topics, req.Name+api.TimersSuffix)
	}
	s.LeaseTTL, s.HandoverTimeout, s.Distribution = 2*time.Second, time.Second, pick(c.world, "", api.Partitioned, api.SingleOwner)
	return req
}

func (c *chaos) someCommit() api.Commit {
	var commit api.Commit
	for range 1 + c.IntN(4) {
		d := api.Draft{Topic: c.topic(), Key: pick(c.world, modelKeys[:4]...), Type: pick(c.world, "x", "y"), Tombstone: c.oneIn(5)}
		if c.oneIn(8) {
			d.Partition = new(c.IntN(2))
		}
		commit.Records = append(commit.Records, d)
	}
	commit.Records = commit.Records[:pick(c.world, 1, 1, len(commit.Records))]
	if c.oneIn(4) {
		commit.Conditions = []api.Condition{{Topic: c.topic(), Key: "a", After: c.position()}}
	}
	if c.oneIn(6) {
		commit.IdempotencyKey = c.instance()
	}
	if c.oneIn(4) && c.receipts != nil {
		commit.Acks = []string{recent(c, c.receipts)}
	}
	return commit
}

// try runs a command, which may be refused.
func try[In, Out any](c *chaos, cmd fsm.Command[In, Out], in In) { _, _ = run(c.leader, cmd, in) }

func (c *chaos) step() {
	c.coolSome()
	leased, anyKey, queueKey := c.key(api.Projection, api.Group, api.Saga), c.key(api.Projection, api.Group, api.Queue, api.Saga), c.key(api.Queue)
	lease, receipts := recent(c, c.leases), []string{recent(c, c.receipts), recent(c, c.receipts)}[c.IntN(2):]
	poll := func() {
		req := command.Poll{ConsumerKey: leased, Instance: c.instance(), Limit: 1 + c.IntN(8), Version: pick(c.world, 0, 0, 0, 1, 2, 3)}
		if c.oneIn(5) && lease.Token != "" {
			req.Held = []command.HeldLease{{Lease: lease.Token, After: lease.To, Busy: c.oneIn(2)}}
		}
		reply, _ := c.poll(req)
		if c.leases = append(c.leases, reply.Leases...); reply.Clear {
			try(c, fsm.Cleared, command.Cleared{ConsumerKey: leased, Instance: req.Instance, Generation: reply.Generation})
		}
		for rec := range reply.Records.All() {
			if c.oneIn(10) {
				try(c, fsm.Fail, command.Fail{ConsumerKey: leased, Lease: recent(c, reply.Leases).Token, Position: rec.Position})
			}
		}
		if commit := pick(c.world, api.Commit{}, c.someCommit()); len(reply.Leases) > 0 && !c.oneIn(4) {
			commit.Checkpoints = reply.Leases
			_, _ = c.commit(commit)
		}
	}
	commit := func() { _, _ = c.commit(c.someCommit()) }
	receive := func() {
		deliveries, _ := c.receive(command.Receive{ConsumerKey: queueKey, Instance: c.instance(), Limit: 1 + c.IntN(4), Ahead: c.IntN(3), Isolate: c.oneIn(2)})
		for _, d := range deliveries {
			c.receipts = append(c.receipts, d.Receipt)
		}
	}
	putTopic := func() {
		req := command.PutTopic{Topic: c.topic(), TopicSettings: api.TopicSettings{Partitions: 1 + c.IntN(3)}}
		if c.oneIn(8) {
			req.Exists, req.Automatic = new(false), true
		} else if req.Topic >= "m" {
			req.Kind, req.TombstoneRetention = api.ReadModel, new(time.Duration)
		} else {
			req.Retention = api.Retention{MaxBytes: new(pick[int64](c.world, 0, 50)), UntilConsumed: new(c.oneIn(2))}
		}
		try(c, fsm.PutTopic, req)
	}
	rarely := func(step func()) func() { return pick(c.world, step, poll, poll, poll) }
	pick(c.world, poll, poll, poll, commit, commit, commit, receive, receive, putTopic,
		func() { try(c, fsm.Declare, c.declaration()) },
		func() { c.pass(400 * time.Millisecond) },
		func() {
			if name := c.topic(); c.exists(name) {
				c.compact(name, true, 1)
			}
		},
		func() {
			try(c, fsm.PutKeySnapshot, command.PutKeySnapshot{Topic: c.topic(), Name: "sum", Version: pick(c.world, "1", "2", "3"), Position: c.position(), State: "1"})
		},
		rarely(func() { try(c, fsm.DeleteTopic, command.DeleteTopic{Topic: c.topic()}) }),
		rarely(func() { try(c, fsm.DeleteConsumer, anyKey) }),
		c.erase,
		c.kafkaGroup, c.kafkaGroup, c.kafkaGroup,
		c.produce,
		rarely(func() { try(c, fsm.Pause, anyKey) }),
		func() { try(c, fsm.Resume, anyKey) },
		func() { try(c, fsm.ResumePastGap, anyKey) },
		func() {
			reset := command.Reset{ConsumerKey: anyKey, To: c.start(), Force: c.oneIn(2), DryRun: c.oneIn(4)}
			if c.oneIn(3) {
				reset.Topic, reset.Partition = c.topic(), pick(c.world, nil, new(c.IntN(3)))
			}
			if req := reset; reset.DryRun || c.oneIn(4) {
				try(c, fsm.Reset, req)
			} else {
				_ = c.countedReset(req) // It may be refused.
			}
		},
		rarely(func() {
			try(c, fsm.Rebuild, command.Rebuild{ConsumerKey: leased, Version: c.IntN(3), Force: true})
		}),
		rarely(func() { try(c, fsm.Leave, command.Leave{ConsumerKey: leased, Instance: c.instance()}) }),
		func() {
			try(c, fsm.Release, command.Release{ConsumerKey: leased, Instance: c.instance(), Leases: []api.Lease{lease}[c.IntN(2):]})
		},
		func() {
			history := pick(c.world, "first", "first", "first", "", "other")
			try(c, fsm.Align, command.Align{ConsumerKey: leased, Lease: lease.Token, History: history, Revision: lease.Revision, Position: c.position()})
		},
		func() {
			lease.To = max(lease.To, c.position())
			_, _ = c.commit(api.Commit{Checkpoints: []api.Lease{lease}})
		},
		func() { try(c, fsm.Ack, command.Ack{ConsumerKey: queueKey, Receipts: receipts}) },
		func() {
			try(c, fsm.Nack, command.Nack{ConsumerKey: queueKey, Receipts: receipts, Unstarted: c.oneIn(4)})
		},
		func() {
			try(c, pick(c.world, fsm.Redrive, fsm.Redrive, fsm.PurgeDeadLetters), command.DeadLetters{ConsumerKey: queueKey})
		},
	)()
}

func (c *chaos) exists(name string) (ok bool) {
	c.read(func(v *fsm.View) { ok = v.Named(name) != nil })
	return ok
}

// check verifies the invariants of every consumer. It runs after every command.
func (c *chaos) check() {
	c.read(func(v *fsm.View) {
		c.head = v.Head
		hidden := 0
		for con := range v.Consumers.AllVersions() {
			c.checkConsumer(v, con)
			if con.Rebuild != nil {
				hidden += len(con.Rebuild.Hidden)
			}
		}
		if len(v.All()) != v.Count()+hidden {
			c.t.Fatalf("%d topics are hidden, and rebuilds account for %d", len(v.All())-v.Count(), hidden)
		}
	})
}

func (c *chaos) checkConsumer(v *fsm.View, con *consumers.Consumer) {
	r := con.Report(v.Env, func(err error) { c.t.Fatal(err) })
	for _, name := range con.Settings.Tables {
		if owner := v.Named(name).Owner; owner.Key() != con.Key {
			c.t.Fatalf("table %s of %s belongs to %q", name, con.Key, owner)
		}
	}
	for p := range con.SlotRefs(v.Env) {
		if p.Checkpoint > v.Head || p.Gap.Records < 0 || p.Lease.Owner != 0 && con.Instance(p.Lease.Owner) == nil {
			c.t.Fatalf("%s has slot %+v under lease %+v", con.Key, p.Slot, p.Lease)
		}
	}
	held := slices.Collect(con.Jobs.All())
	for i, j := range held {
		if i > 0 && held[i-1].Position >= j.Position {
			c.t.Fatalf("%s has jobs %+v", con.Key, j)
		}
	}
	for _, l := range con.Retries {
		if j := con.RetryAt(v.Rows, l.Topic, l.Partition, l.Redriven, l.First); j == nil || con.Job(l.First) != nil || l.Removed < 0 || l.Removed > l.Jobs {
			c.t.Fatalf("%s has retries %+v beside jobs %+v", con.Key, l, con.Jobs.Groups())
		}
	}
	if con.IsQueue() && r.Queue.DeadLetters != len(listDead(v, con)) {
		c.t.Fatalf("%s counts %d dead letters, and has %v", con.Key, r.Queue.DeadLetters, listDead(v, con))
	}
}

// A command that made the state machine panic would stop every node, for good.
func TestNoOrderOfCommandsBreaksTheStateMachine(t *testing.T) {
	eachSeed(t, func(w *world) {
		c := &chaos{world: w}
		for range 2000 {
			c.step()
			c.check()
		}
	})
}
