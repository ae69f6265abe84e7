package consumers

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/reads"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

// Assignment returns the consumer's state and an instance's leases. The instance may be nil.
func (c *Consumer) Assignment(env *Env, in *Instance) reads.Assignment {
	return c.assignment(env, in, func(SlotRef, *api.Lease) {})
}

// Stamp returns the stamp of an instance's assignment, without building its leases.
func (c *Consumer) Stamp(env *Env, in *Instance) string { return c.assignmentHead(env, in).Stamp }

// assignmentHead returns an assignment without its leases.
func (c *Consumer) assignmentHead(env *Env, in *Instance) reads.Assignment {
	a := reads.Assignment{State: c.State(env), Distribution: c.Settings.Distribution, Lanes: int(c.lanes(env)), Generation: c.Generation, History: env.History}
	stamp := binary.AppendUvarint([]byte(string(a.State)+string(a.Distribution)), a.Generation)
	if in != nil {
		a.Clear = c.awaitsClear() && c.Rebuild.Clearer == in.ID
		a.Switch = c.staging() && c.replayed(env)
		stamp = strconv.AppendBool(stamp, a.Clear || a.Switch)
		for i := range c.Leases {
			if l := &c.Leases[i]; l.Owner == in.ID {
				stamp = strconv.AppendBool(binary.AppendUvarint(stamp, uint64(l.Epoch)), l.Revoking())
			}
		}
	}
	a.Stamp = strconv.FormatUint(xxhash.Sum64(stamp), 36)
	return a
}

func (c *Consumer) assignment(env *Env, in *Instance, edit func(SlotRef, *api.Lease)) reads.Assignment {
	a := c.assignmentHead(env, in)
	if in != nil {
		for p := range c.SlotRefs(env) {
			if p.Lease.Owner != in.ID {
				continue
			}
			l := api.Lease{
				Token: env.EncodeToken(LeaseToken, Token{c.ID, uint64(p.Index), uint64(p.Lease.Epoch)}),
				Topic: p.Source.Name, Partition: p.Partition, Epoch: p.Lease.Epoch, Revoking: p.Lease.Revoking(),
				From: p.Checkpoint, To: p.Checkpoint, Revision: p.Revision, DeliveredThrough: p.DeliveredThrough,
				Failed: p.Failure.Position, Attempts: p.Failure.Attempts,
			}
			edit(p, &l)
			a.Leases = append(a.Leases, l)
		}
	}
	return a
}

// Report describes the consumer. If a figure cannot be read, Report leaves it nil and passes the
// error to unreadable.
func (c *Consumer) Report(env *Env, unreadable func(error)) api.Report {
	// Include the records in gaps that the consumer is still halted on.
	passed := c.Clone()
	passed.passGaps(env)
	r := api.Report{
		ConsumerKey: c.Key, State: c.State(env), Halt: c.Halt(env), Settings: c.Settings, Generation: c.Generation,
		Undelivered: api.Undelivered(passed.Undelivered), MissingHistory: passed.Missing, LastError: c.LastError,
	}
	r.PausedByRestore, r.Kafka = c.PausedByRestore, c.kafkaReport()
	if r.Settings.Topics == nil { // A Kafka group may have none, and readers expect the list.
		r.Settings.Topics = []string{}
	}
	r.PassedOver, r.Consulted = slices.Clone(c.PassedOver), c.unrepeatable(env)
	r.Rebuild = c.rebuildProgress(env, unreadable)
	if c.staging() {
		r.LastError = cmp.Or(r.LastError, c.Rebuild.SwitchError)
	}
	for _, name := range c.Settings.Tables {
		r.ReadModels = new(*cmp.Or(r.ReadModels, new(int64)) + env.Named(name).Keys)
	}
	if c.IsQueue() {
		r.Queue = new(api.QueueCounts)
		if err := tryReading(func() { c.countJobs(env, r.Queue) }); err != nil {
			unreadable(err)
		}
	}

	byTopic := map[string][]api.PartitionProgress{}
	for p := range c.SlotRefs(env) {
		byTopic[p.Source.Name] = append(byTopic[p.Source.Name], c.progress(env, p, unreadable))
	}
	for _, s := range c.Sources {
		t := api.TopicProgress{Topic: s.Name, Partitions: byTopic[s.Name]}
		if s.Topic != 0 {
			t.HighWaterMark, t.Lag, t.Pending = env.Topic(s.Topic).HighWaterMark, new(int64), new(int64)
		}
		for _, p := range t.Partitions {
			*t.Lag = max(*t.Lag, *p.Lag)
			if p.Pending == nil || t.Pending == nil {
				t.Pending = nil
			} else {
				*t.Pending += *p.Pending
			}
		}
		r.Topics = append(r.Topics, t)
	}
	return r
}

// lag returns the distance in positions from a checkpoint to the topic's high-water mark. It is
// 0 if the partition has no record after the checkpoint.
func lag(env *Env, t *log.Topic, partition int, checkpoint api.Position) int64 {
	if t.Partitions[partition].Last <= checkpoint {
		return 0
	}
	return env.Distance(checkpoint, t.HighWaterMark)
}

func (c *Consumer) progress(env *Env, p SlotRef, unreadable func(error)) api.PartitionProgress {
	out := api.PartitionProgress{Partition: p.Partition, HighWaterMark: p.Topic.HighWaterMark, Lag: new(lag(env, p.Topic, p.Partition, p.Checkpoint))}
	var left, redriven log.Backlog
	err := tryReading(func() { left, redriven = c.backlog(env, p), c.redriven(env, p) })
	left.Records += redriven.Records
	switch {
	case err != nil:
		unreadable(err)
	case left.First == 0:
		if out.Pending, out.Behind = new(left.Records), new(time.Duration); p.Gap.Records == 0 {
			*out.Lag = 0 // The records after the checkpoint are gone, and were not needed.
		}
	default:
		out.Pending, out.Behind = new(left.Records), new(time.Duration(max(0, env.Time-left.Time))*time.Millisecond)
	}
	if err == nil && redriven.First != 0 {
		*out.Behind = max(*out.Behind, time.Duration(env.Time-redriven.Time)*time.Millisecond)
	}
	if out.Checkpoint = p.Checkpoint; *out.Lag == 0 {
		out.Checkpoint = out.HighWaterMark
	}

	switch owner := c.Instance(p.Lease.Owner); {
	case c.IsQueue():
	case owner != nil:
		out.State, out.Instance, out.Host, out.Epoch = api.Owned, owner.Name, owner.Host, p.Lease.Epoch
	case p.Lease.LostBy != "":
		out.State, out.Instance, out.Host, out.Epoch = api.Orphaned, p.Lease.LostBy, p.Lease.LostHost, p.Lease.Epoch
	default:
		out.State = api.Unclaimed
	}
	return out
}

// Slowest returns the five consumers of a topic with the most lag, slowest first.
func (cat *Catalog) Slowest(env *Env, t *log.Topic) []api.ConsumerLag {
	var list []api.ConsumerLag
	for _, c := range cat.Readers(t.Name) {
		if c.Role != "" {
			continue
		}
		item := api.ConsumerLag{ConsumerKey: c.Key, State: c.State(env)}
		slots := c.SlotsOf(t.ID)
		if slots == nil { // It has not started on this topic.
			slots = make([]Slot, len(t.Partitions))
		}
		for p, s := range slots {
			item.Lag = max(item.Lag, lag(env, t, p, s.Checkpoint))
		}
		list = append(list, item)
	}
	slices.SortStableFunc(list, func(a, b api.ConsumerLag) int { return cmp.Compare(b.Lag, a.Lag) })
	return list[:min(len(list), 5)]
}

// Instances lists the instances of all consumers, by name.
func (cat *Catalog) Instances(env *Env) []api.Instance {
	byName := map[string]*api.Instance{}
	for c := range cat.AllVersions() {
		for _, in := range c.Instances {
			if byName[in.Name] == nil {
				byName[in.Name] = &api.Instance{Instance: in.Name}
			}
			out := byName[in.Name]
			out.Host, out.Consumers = cmp.Or(in.Host, out.Host), append(out.Consumers, c.Key)
		}
		for p := range c.SlotRefs(env) {
			if owner := c.Instance(p.Lease.Owner); owner != nil {
				out := byName[owner.Name]
				out.Partitions = append(out.Partitions, api.OwnedPartition{ConsumerKey: c.Key, Topic: p.Source.Name, Partition: p.Partition, Epoch: p.Lease.Epoch})
			}
		}
	}
	var list []api.Instance
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		list = append(list, *byName[name])
	}
	return list
}

// tryReading returns a storage failure as an error, so that a report loses only one figure.
func tryReading(read func()) (err error) {
	defer store.Catch(&err)
	read()
	return nil
}
