package consumers

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/logd/logd/internal/protocol/kafkagroups"
	"github.com/logd/logd/partitions"
)

// KafkaMember is what an instance of a Kafka group has beside its member ID, which is its name.
// Clones share it, so replace it instead of changing it.
type KafkaMember struct {
	InstanceID string `json:"instance_id,omitzero"`
	kafkagroups.Subscription
	// Joined says that it has asked for a place in the next generation.
	Joined     bool                   `json:"joined,omitzero"`
	Assignment kafkagroups.Assignment `json:"assignment,omitzero"`
}

func (in *Instance) editKafka() *KafkaMember {
	in.Kafka = new(*in.Kafka)
	return in.Kafka
}

func (c *Consumer) staticMember(instanceID string) *Instance {
	return c.findInstance(func(in *Instance) bool { return instanceID != "" && in.Kafka.InstanceID == instanceID })
}

// KafkaMember returns a member, unless it is unknown or another has taken its instance ID.
func (c *Consumer) KafkaMember(id kafkagroups.Identity) (*Instance, kafkagroups.Code) {
	in := c.InstanceNamed(id.MemberID)
	switch static := c.staticMember(id.InstanceID); {
	case static != nil && static != in:
		return nil, kafkagroups.FencedInstanceID
	case in == nil || id.InstanceID != "" && static == nil:
		return nil, kafkagroups.UnknownMemberID
	}
	return in, 0
}

// KafkaCaller is [Consumer.KafkaMember], but also refuses any generation but the current one.
func (c *Consumer) KafkaCaller(caller *kafkagroups.Caller) (*Instance, kafkagroups.Code) {
	in, code := c.KafkaMember(caller.Identity)
	if code == 0 && caller.Generation != c.Kafka.Generation {
		return nil, kafkagroups.IllegalGeneration
	}
	return in, code
}

// JoinKafka admits a member, and starts a rebalance unless the current generation still suits it.
func (c *Consumer) JoinKafka(env *Env, req *kafkagroups.Join) kafkagroups.Admission {
	g := &c.Kafka
	in, code := c.KafkaMember(req.Identity)
	switch {
	case req.Fresh:
		in, code = cmp.Or(in, c.staticMember(req.InstanceID)), 0
	case code == kafkagroups.UnknownMemberID && req.InstanceID == "" && kafkagroups.IssuedAt(req.MemberID, g.Generation):
		code = 0
	}
	if code = cmp.Or(code, c.checkFit(in, req)); code != 0 {
		return kafkagroups.Admission{Code: code}
	}
	if !c.addKafkaTopics(env, req.Topics) {
		return kafkagroups.Admission{Code: kafkagroups.GroupMaxSizeReached}
	}

	out := kafkagroups.Admission{Generation: g.Generation}
	stays := in != nil && c.keepsGeneration(in, req)
	if in == nil {
		c.Instances = append(c.Instances, Instance{ID: partitions.InstanceID(env.Serial()), Kafka: &KafkaMember{InstanceID: req.InstanceID}})
		in = &c.Instances[len(c.Instances)-1]
	} else if in.Name != req.MemberID {
		if out.FormerID = in.Name; g.Leader == in.Name {
			g.Leader = req.MemberID
		}
	}
	in.Name, in.Host, in.TTL = req.MemberID, req.Host, req.SessionTimeout
	in.Renew(env)
	m := in.editKafka()
	m.Subscription, g.ProtocolType, g.changed = req.Subscription, req.ProtocolType, true
	if stays {
		return out
	}
	m.Joined = true
	c.startRebalance(env)
	return kafkagroups.Admission{Generation: g.Generation + 1}
}

// checkFit refuses a member that has no protocol in common with the others, or for which there is
// no room. In is the member that it replaces, or nil.
func (c *Consumer) checkFit(in *Instance, req *kafkagroups.Join) kafkagroups.Code {
	others := slices.DeleteFunc(slices.Clone(c.Instances), func(other Instance) bool { return in != nil && other.ID == in.ID })
	size := req.Bytes()
	for _, other := range others {
		size += other.Kafka.Bytes()
	}
	switch {
	case len(others) > 0 && req.ProtocolType != c.Kafka.ProtocolType || len(offeredByAll(req.Protocols, others)) == 0:
		return kafkagroups.InconsistentProtocol
	case len(others) >= kafkagroups.MaxMembers || size > kafkagroups.MaxGroupBytes:
		return kafkagroups.GroupMaxSizeReached
	}
	return 0
}

// offeredByAll returns the names of those protocols that every member offers.
func offeredByAll(protocols []kafkagroups.Protocol, members []Instance) (names []string) {
	for _, p := range protocols {
		lacks := func(in Instance) bool {
			_, offered := in.Kafka.Metadata(p.Name)
			return !offered
		}
		if !slices.ContainsFunc(members, lacks) {
			names = append(names, p.Name)
		}
	}
	return names
}

// keepsGeneration reports whether a member's join needs no rebalance. That is so if it repeats a
// join whose reply was lost, or if a static member has restarted with the same topics. A leader
// joins again to ask for a rebalance, when its topics' partitions have changed.
func (c *Consumer) keepsGeneration(in *Instance, req *kafkagroups.Join) bool {
	g := &c.Kafka
	if req.ProtocolType != g.ProtocolType {
		return false
	}
	if in.Name != req.MemberID {
		sameName := func(a, b kafkagroups.Protocol) bool { return a.Name == b.Name }
		return g.State == kafkagroups.Stable && slices.Equal(in.Kafka.Topics, req.Topics) && slices.EqualFunc(in.Kafka.Protocols, req.Protocols, sameName)
	}
	same := func(a, b kafkagroups.Protocol) bool { return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata) }
	return slices.EqualFunc(in.Kafka.Protocols, req.Protocols, same) &&
		(g.State == kafkagroups.Completing || g.State == kafkagroups.Stable && g.Leader != in.Name)
}

// startRebalance makes the members join again, unless they are doing so.
func (c *Consumer) startRebalance(env *Env) {
	switch g := &c.Kafka; g.State {
	case kafkagroups.Preparing:
	case kafkagroups.Empty:
		g.State, g.Gathering, g.Until = kafkagroups.Preparing, true, env.Now.Add(kafkagroups.FirstRebalanceDelay)
	default:
		g.State, g.Until = kafkagroups.Preparing, env.Now.Add(c.rebalanceTimeout())
	}
}

func (c *Consumer) rebalanceTimeout() (longest time.Duration) {
	for _, in := range c.Instances {
		longest = max(longest, in.Kafka.RebalanceTimeout)
	}
	return longest
}

// advanceRebalance takes the steps that follow from a departure, a timeout or the last join.
func (c *Consumer) advanceRebalance(env *Env) {
	g := &c.Kafka
	if g.State == kafkagroups.Completing && g.Until.Due(env.Now) {
		c.dropKafkaMembers(func(in Instance) bool { return in.Name == g.Leader })
	}
	if g.departed {
		c.startRebalance(env)
	}
	if g.State != kafkagroups.Preparing {
		return
	}
	late := g.Until.Due(env.Now)
	if late { // A static member keeps its place until its session ends.
		c.dropKafkaMembers(func(in Instance) bool { return !in.Kafka.Joined && in.Kafka.InstanceID == "" })
	}
	first := c.findInstance(func(in *Instance) bool { return in.Kafka.Joined })
	missing := c.findInstance(func(in *Instance) bool { return !in.Kafka.Joined })
	switch {
	case len(c.Instances) == 0:
		c.startGeneration()
		g.State, g.Until, g.Protocol, g.Leader = kafkagroups.Empty, 0, "", ""
	case late && first == nil:
		g.Until = env.Now.Add(c.rebalanceTimeout())
	case late || missing == nil && !g.Gathering:
		if leader := c.InstanceNamed(g.Leader); leader == nil || !leader.Kafka.Joined {
			g.Leader = first.Name
		}
		c.startGeneration()
		g.State, g.Until, g.Protocol = kafkagroups.Completing, env.Now.Add(c.rebalanceTimeout()), c.electProtocol()
	}
}

func (c *Consumer) dropKafkaMembers(drop func(Instance) bool) {
	for _, in := range slices.Clone(c.Instances) {
		if drop(in) {
			c.dropInstance(in, true)
		}
	}
}

func (c *Consumer) startGeneration() {
	g := &c.Kafka
	g.Generation, g.Assigned, g.Gathering = g.Generation+1, false, false
	for i := range c.Instances {
		c.Instances[i].editKafka().Joined = false
	}
}

// electProtocol returns the protocol that most members prefer, of those that all of them offer.
func (c *Consumer) electProtocol() string {
	common, votes := offeredByAll(c.Instances[0].Kafka.Protocols, c.Instances), map[string]int{}
	for _, in := range c.Instances {
		i := slices.IndexFunc(in.Kafka.Protocols, func(p kafkagroups.Protocol) bool { return slices.Contains(common, p.Name) })
		votes[in.Kafka.Protocols[i].Name]++
	}
	return slices.MaxFunc(common, func(a, b string) int { return cmp.Compare(votes[a], votes[b]) })
}

// AwaitsAssignments reports whether the group waits for this member's assignments.
func (c *Consumer) AwaitsAssignments(memberID string) bool {
	return c.Kafka.State == kafkagroups.Completing && c.Kafka.Leader == memberID
}

// AssignKafka stores the leader's assignments. It ignores any others, and any after the first.
func (c *Consumer) AssignKafka(req *kafkagroups.Sync) kafkagroups.Code {
	_, code := c.KafkaCaller(&req.Caller)
	if g := &c.Kafka; code == 0 && c.AwaitsAssignments(req.MemberID) {
		g.State, g.Until, g.Assigned, g.changed = kafkagroups.Stable, 0, true, true
		for i := range c.Instances {
			c.Instances[i].editKafka().Assignment = req.Assignments[c.Instances[i].Name]
		}
	}
	return code
}

// LeaveKafka removes a member.
func (c *Consumer) LeaveKafka(id kafkagroups.Identity) kafkagroups.Code {
	if static := c.staticMember(id.InstanceID); static != nil {
		id.MemberID = cmp.Or(id.MemberID, static.Name)
	}
	in, code := c.KafkaMember(id)
	if code == 0 {
		c.dropInstance(*in, false)
	}
	return code
}

// KafkaMembers lists the members, in the order in which they joined.
func (c *Consumer) KafkaMembers() (list []kafkagroups.Member) {
	for _, in := range c.Instances {
		m := kafkagroups.Member{Identity: kafkagroups.Identity{MemberID: in.Name, InstanceID: in.Kafka.InstanceID}, ClientID: in.Kafka.ClientID, Host: in.Host}
		if m.Metadata, _ = in.Kafka.Metadata(c.Kafka.Protocol); c.Kafka.Assigned {
			m.Assignment = in.Kafka.Assignment.Data
		}
		list = append(list, m)
	}
	return list
}
