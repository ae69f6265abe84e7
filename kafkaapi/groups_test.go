package kafkaapi_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/logdtest"
)

// groupMember speaks the group protocol by hand, in its latest versions.
type groupMember struct {
	*rawConn
	group, id  string
	instance   *string
	topics     []string
	generation int32
	// session and poll are its timeouts, in milliseconds.
	session, poll int32
}

func newMember(c *rawConn, group string, topics ...string) *groupMember {
	return &groupMember{rawConn: c, group: group, topics: topics, generation: -1, session: 600_000, poll: 600_000}
}

func (m *groupMember) joinRequest() *kmsg.JoinGroupRequest {
	return &kmsg.JoinGroupRequest{
		Version: 5, Group: m.group, MemberID: m.id, InstanceID: m.instance, SessionTimeoutMillis: m.session, RebalanceTimeoutMillis: m.poll, ProtocolType: "consumer",
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: (&kmsg.ConsumerMemberMetadata{Topics: m.topics}).AppendTo(nil)}},
	}
}

// startJoin sends a join, once it has a member ID if it needs one.
func (m *groupMember) startJoin() {
	m.t.Helper()
	if m.id == "" && m.instance == nil {
		resp := ask[*kmsg.JoinGroupResponse](m.rawConn, m.joinRequest())
		wantGroupCode(m.t, resp.ErrorCode, kerr.MemberIDRequired)
		m.id = resp.MemberID
	}
	m.send(m.joinRequest())
}

func (m *groupMember) finishJoin() *kmsg.JoinGroupResponse {
	m.t.Helper()
	resp := m.receive(m.joinRequest()).(*kmsg.JoinGroupResponse)
	wantGroupCode(m.t, resp.ErrorCode, nil)
	m.id, m.generation = resp.MemberID, resp.Generation
	return resp
}

// sync gives each of the members a partition, and returns its own share.
func (m *groupMember) sync(members ...kmsg.JoinGroupResponseMember) []byte {
	m.t.Helper()
	req := &kmsg.SyncGroupRequest{Version: 3, Group: m.group, MemberID: m.id, InstanceID: m.instance, Generation: m.generation}
	for i, member := range members {
		share := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: m.topics[0], Partitions: []int32{int32(i)}}}}
		req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: member.MemberID, MemberAssignment: share.AppendTo(nil)})
	}
	resp := ask[*kmsg.SyncGroupResponse](m.rawConn, req)
	wantGroupCode(m.t, resp.ErrorCode, nil)
	return resp.MemberAssignment
}

// enter joins and syncs, which needs no other member to act.
func (m *groupMember) enter() []byte {
	m.t.Helper()
	m.startJoin()
	return m.sync(m.finishJoin().Members...)
}

func (m *groupMember) heartbeat() int16 {
	return ask[*kmsg.HeartbeatResponse](m.rawConn, &kmsg.HeartbeatRequest{Version: 3, Group: m.group, MemberID: m.id, InstanceID: m.instance, Generation: m.generation}).ErrorCode
}

func (m *groupMember) awaitRebalance() {
	m.t.Helper()
	testkit.Eventually(m.t, "a rebalance begins", func() bool { return m.heartbeat() == kerr.RebalanceInProgress.Code })
}

func (m *groupMember) leave() int16 {
	return ask[*kmsg.LeaveGroupResponse](m.rawConn, &kmsg.LeaveGroupRequest{Version: 1, Group: m.group, MemberID: m.id}).ErrorCode
}

// commit commits on partition 0 of the member's first topic.
func (m *groupMember) commit(offset int64, metadata string) int16 {
	return ask[*kmsg.OffsetCommitResponse](m.rawConn, &kmsg.OffsetCommitRequest{
		Version: 7, Group: m.group, MemberID: m.id, InstanceID: m.instance, Generation: m.generation,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: m.topics[0], Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: 7, Metadata: &metadata}}}},
	}).Topics[0].Partitions[0].ErrorCode
}

func (m *groupMember) committed() kmsg.OffsetFetchResponseTopicPartition {
	req := &kmsg.OffsetFetchRequest{Version: 5, Group: m.group, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: m.topics[0], Partitions: []int32{0}}}}
	return ask[*kmsg.OffsetFetchResponse](m.rawConn, req).Topics[0].Partitions[0]
}

func (m *groupMember) describe() kmsg.DescribeGroupsResponseGroup {
	return ask[*kmsg.DescribeGroupsResponse](m.rawConn, &kmsg.DescribeGroupsRequest{Version: 4, Groups: []string{m.group}}).Groups[0]
}

func (m *groupMember) deleteGroup() int16 {
	return ask[*kmsg.DeleteGroupsResponse](m.rawConn, &kmsg.DeleteGroupsRequest{Groups: []string{m.group}}).Groups[0].ErrorCode
}

func listedGroups(c *rawConn) (ids []string) {
	for _, g := range ask[*kmsg.ListGroupsResponse](c, &kmsg.ListGroupsRequest{}).Groups {
		ids = append(ids, g.Group)
	}
	slices.Sort(ids)
	return ids
}

func wantGroupCode(t testing.TB, got int16, want error) {
	t.Helper()
	if err := kerr.ErrorForCode(got); fmt.Sprint(err) != fmt.Sprint(want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func TestACommitFromAPastGenerationIsRefused(t *testing.T) {
	t.Parallel()
	cluster := logdtest.NewCluster(t, "t")
	a, b := newMember(dial(t, cluster.KafkaAddrs()[0]), "g", "t"), newMember(dial(t, cluster.KafkaAddrs()[1]), "g", "t")
	a.enter()
	b.startJoin()
	a.awaitRebalance()
	wantGroupCode(t, a.commit(1, ""), nil)

	past := *a
	past.rawConn = dial(t, cluster.KafkaAddrs()[2])
	a.startJoin()
	joined := a.finishJoin()
	if follower := b.finishJoin(); len(joined.Members) != 2 || len(follower.Members) != 0 || follower.LeaderID != a.id {
		t.Fatalf("the leader got %+v, and the other %+v", joined, follower)
	}
	wantGroupCode(t, a.commit(2, ""), kerr.RebalanceInProgress)
	if first, second := a.sync(joined.Members...), b.sync(); len(second) == 0 || slices.Equal(first, second) {
		t.Fatalf("the shares are %x and %x", first, second)
	}
	wantGroupCode(t, past.commit(3, ""), kerr.IllegalGeneration)
	wantGroupCode(t, newMember(past.rawConn, "g", "t").commit(4, ""), kerr.UnknownMemberID)
	if got := b.committed().Offset; got != 1 {
		t.Errorf("the offset is %d", got)
	}
}

func TestAGroupOutlivesItsCoordinatorWithoutARebalance(t *testing.T) {
	t.Parallel()
	cluster := logdtest.NewCluster(t, "t")
	leader := cluster.Leader()
	m := newMember(dial(t, cluster.KafkaAddrs()[leader]), "g", "t")
	m.enter()
	wantGroupCode(t, m.commit(5, "kept"), nil)
	cluster.Stop(leader)
	m.rawConn = dial(t, cluster.KafkaAddrs()[cluster.Leader()])
	testkit.Eventually(t, "the member is still in its generation", func() bool { return m.heartbeat() == 0 })
	if got := m.committed(); got.Offset != 5 || *got.Metadata != "kept" {
		t.Errorf("got %+v", got)
	}
}

func TestHeartbeatsWriteNoEntries(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.declare("t", api.TopicSettings{})
	m := newMember(dial(t, n.KafkaAddr()), "g", "t")
	m.enter()
	applied := func() uint64 { return testkit.Must(n.Client().ClusterStatus(t.Context())).Members[0].AppliedIndex }
	before := applied()
	for range 200 {
		wantGroupCode(t, m.heartbeat(), nil)
	}
	if entries := applied() - before; entries > 20 { // The node may write a few of its own.
		t.Errorf("200 heartbeats wrote %d entries", entries)
	}
}

func TestOnlyASilentMemberLosesItsSession(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.declare("t", api.TopicSettings{})
	silent, waiting := newMember(dial(t, n.KafkaAddr()), "g", "t"), newMember(dial(t, n.KafkaAddr()), "g", "t")
	silent.session, waiting.session = 4000, 3000 // So the second waits for longer than its session.
	silent.enter()
	waiting.startJoin()
	if joined := waiting.finishJoin(); len(joined.Members) != 1 || joined.LeaderID != waiting.id {
		t.Errorf("got %+v", joined)
	}
	wantGroupCode(t, silent.heartbeat(), kerr.UnknownMemberID)
	wantGroupCode(t, ask[*kmsg.JoinGroupResponse](silent.rawConn, silent.joinRequest()).ErrorCode, kerr.UnknownMemberID)
}

func TestAStaticMemberRestartsWithoutARebalance(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.declare("t", api.TopicSettings{})
	old, restarted := newMember(dial(t, n.KafkaAddr()), "g", "t"), newMember(dial(t, n.KafkaAddr()), "g", "t")
	old.instance, restarted.instance = new("pod-0"), new("pod-0")
	if had, has := old.enter(), restarted.enter(); !slices.Equal(had, has) || restarted.generation != old.generation {
		t.Errorf("it had %x in generation %d, and has %x in %d", had, old.generation, has, restarted.generation)
	}
	wantGroupCode(t, old.heartbeat(), kerr.FencedInstanceID)
	wantGroupCode(t, old.commit(1, ""), kerr.FencedInstanceID)

	left := ask[*kmsg.LeaveGroupResponse](old.rawConn, &kmsg.LeaveGroupRequest{Version: 3, Group: "g", Members: []kmsg.LeaveGroupRequestMember{{InstanceID: old.instance}}})
	wantGroupCode(t, left.Members[0].ErrorCode, nil)
	wantGroupCode(t, restarted.heartbeat(), kerr.UnknownMemberID)
}

func TestAnyGroupIDKeepsItsOwnOffsetsExactly(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.declare("t", api.TopicSettings{})
	c := dial(t, n.KafkaAddr())
	ids := []string{"_a", "a", "a b", "a/b", "a_b", strings.Repeat("x", 1000), "グループ", "\xff"}
	for i, id := range ids {
		m := newMember(c, id, "t")
		if got := m.committed(); got.Offset != -1 || got.ErrorCode != 0 {
			t.Errorf("%q began with %+v", id, got)
		}
		wantGroupCode(t, m.commit(int64(i), "\x00\xff"+id), nil)
	}
	for _, r := range testkit.Must(n.Client().Consumers(t.Context())) {
		if r.Name != r.Kafka.ID { // A name that was made for one ID is not that of another.
			wantGroupCode(t, newMember(c, r.Name, "t").commit(99, ""), nil)
			wantGroupCode(t, newMember(c, r.Name, "t").deleteGroup(), nil)
		}
	}
	for i, id := range ids {
		if got := newMember(c, id, "t").committed(); got.Offset != int64(i) || got.LeaderEpoch != 7 || *got.Metadata != "\x00\xff"+id {
			t.Errorf("%q has %+v", id, got)
		}
	}
	if got := listedGroups(c); !slices.Equal(got, ids) {
		t.Errorf("listed %q", got)
	}
}

func TestBadGroupRequestsAreRefusedAndStoreNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.declare("t", api.TopicSettings{})
	c := dial(t, n.KafkaAddr())
	wantGroupCode(t, newMember(c, "", "t").commit(1, ""), kerr.InvalidGroupID)
	wantGroupCode(t, newMember(c, strings.Repeat("x", 2000), "t").commit(1, ""), kerr.InvalidGroupID)
	wantGroupCode(t, newMember(c, "g", "missing").commit(1, ""), kerr.UnknownTopicOrPartition)
	wantGroupCode(t, newMember(c, "g", "\xff").commit(1, ""), kerr.UnknownTopicOrPartition)
	wantGroupCode(t, newMember(c, "g", "t").commit(1, strings.Repeat("x", 4097)), kerr.OffsetMetadataTooLarge)
	wantGroupCode(t, newMember(c, "g", "t").heartbeat(), kerr.UnknownMemberID)
	wantGroupCode(t, newMember(c, "g", "t").leave(), kerr.UnknownMemberID)
	wantGroupCode(t, newMember(c, "g", "t").deleteGroup(), kerr.GroupIDNotFound)
	wantGroupCode(t, ask[*kmsg.FindCoordinatorResponse](c, &kmsg.FindCoordinatorRequest{Version: 1, CoordinatorType: 1}).ErrorCode, kerr.TransactionalIDAuthorizationFailed)
	for want, spoil := range map[*kerr.Error]func(*kmsg.JoinGroupRequest){
		kerr.InvalidSessionTimeout:     func(req *kmsg.JoinGroupRequest) { req.SessionTimeoutMillis = -1 },
		kerr.InconsistentGroupProtocol: func(req *kmsg.JoinGroupRequest) { req.Protocols = nil },
		kerr.UnknownMemberID:           func(req *kmsg.JoinGroupRequest) { req.MemberID = "\xff" },
		kerr.InvalidRequest:            func(req *kmsg.JoinGroupRequest) { req.InstanceID = new(strings.Repeat("x", 300)) },
	} {
		req := newMember(c, "g", "t").joinRequest()
		spoil(req)
		wantGroupCode(t, ask[*kmsg.JoinGroupResponse](c, req).ErrorCode, want)
	}
	if got, state := listedGroups(c), newMember(c, "g").describe().State; len(got) != 0 || state != "Dead" {
		t.Errorf("listed %q, and described one as %s", got, state)
	}
}

func TestOperatorsSeeResetAndDeleteAKafkaGroup(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.declare("t", api.TopicSettings{Partitions: 1})
	n.declare("other", api.TopicSettings{Partitions: 1})
	for range 5 { // Positions and offsets differ.
		testkit.Must(n.Client().Commit(t.Context(), api.Commit{Records: []api.Draft{{Topic: "other", Value: []byte("1")}, {Topic: "t", Value: []byte("1")}}}))
	}
	m := newMember(dial(t, n.KafkaAddr()), "g", "t")
	share := m.enter()
	wantGroupCode(t, m.commit(2, ""), nil)

	group := n.Client().Consumer(api.Kafka, "g")
	report := testkit.Must(group.Report(t.Context()))
	if p := report.Topics[0].Partitions[0]; *p.Pending != 3 || p.Instance != m.id || *report.Kafka != (api.KafkaGroup{ID: "g", State: "Stable", Generation: 1, Protocol: "range", Members: 1}) {
		t.Errorf("reported %+v with %+v", report.Kafka, p)
	}
	if got := m.describe(); got.State != "Stable" || got.Protocol != "range" || got.Members[0].ClientID != "test" || !slices.Equal(got.Members[0].MemberAssignment, share) {
		t.Errorf("described %+v", got)
	}
	reset := func() error {
		_, err := group.Reset(t.Context(), api.Reset{To: api.After(8)})
		return err
	}
	testkit.WantCode(t, reset(), api.ErrWrongState)
	wantGroupCode(t, m.deleteGroup(), kerr.NonEmptyGroup)

	wantGroupCode(t, m.leave(), nil)
	testkit.Check(t, reset())
	if got := m.committed().Offset; got != 4 {
		t.Errorf("the reset left offset %d", got)
	}
	testkit.Check(t, group.Delete(t.Context()))
	if got := m.committed().Offset; got != -1 {
		t.Errorf("the deletion left offset %d", got)
	}
}
