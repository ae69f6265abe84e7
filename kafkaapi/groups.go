package kafkaapi

import (
	"cmp"
	"errors"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/kafkagroups"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

func init() {
	register(0, 2, (*request).findCoordinator)
	register(0, 5, (*request).joinGroup)
	register(0, 3, (*request).syncGroup)
	register(0, 3, (*request).heartbeat)
	register(0, 3, (*request).leaveGroup)
}

// groupErrorCode is errorCode for a request to a group.
func groupErrorCode(err error) int16 {
	switch api.CodeOf(err) {
	case api.ErrForbidden, api.ErrUnauthenticated:
		return kerr.GroupAuthorizationFailed.Code
	case api.ErrUnavailable, api.ErrOutcomeUnknown, "": // The client finds a node again, and repeats the request.
		return kerr.NotCoordinator.Code
	case api.ErrOverloaded, api.ErrDiskFull, api.ErrWrongState:
		return kerr.CoordinatorNotAvailable.Code
	}
	return errorCode(err)
}

// resultOf turns an operation's error into a result with its code.
func resultOf(result *kafkagroups.Result, err error) *kafkagroups.Result {
	if err != nil {
		return &kafkagroups.Result{Code: kafkagroups.Code(groupErrorCode(err))}
	}
	return result
}

func identityOf(memberID string, instanceID *string) kafkagroups.Identity {
	return kafkagroups.Identity{MemberID: memberID, InstanceID: *cmp.Or(instanceID, new(string))}
}

func instanceIDOf(id kafkagroups.Identity) *string {
	if id.InstanceID == "" {
		return nil
	}
	return &id.InstanceID
}

func callerOf(group, memberID string, instanceID *string, generation int32) kafkagroups.Caller {
	return kafkagroups.Caller{Group: kafkagroups.Named(group), Identity: identityOf(memberID, instanceID), Generation: generation}
}

// findCoordinator names the leader, which saves a hop. Any node can serve any group.
func (r *request) findCoordinator(req *kmsg.FindCoordinatorRequest) (kmsg.Response, error) {
	resp := &kmsg.FindCoordinatorResponse{NodeID: -1, Port: -1}
	if req.CoordinatorType != 0 {
		resp.ErrorCode, resp.ErrorMessage = errorCode(errTransactions), errorMessage(errTransactions)
		return resp, nil
	}
	brokers, err := r.brokers()
	if err != nil {
		resp.ErrorCode, resp.ErrorMessage = kerr.CoordinatorNotAvailable.Code, errorMessage(err)
		if errors.Is(err, api.ErrUnauthenticated) {
			resp.ErrorCode = groupErrorCode(err)
		}
		return resp, nil
	}
	leader := brokerOf(brokers.Leader)
	resp.NodeID, resp.Host, resp.Port = leader.NodeID, leader.Host, leader.Port
	return resp, nil
}

func (r *request) joinGroup(req *kmsg.JoinGroupRequest) (kmsg.Response, error) {
	join := &kafkagroups.Join{
		Group: kafkagroups.Named(req.Group), Identity: identityOf(req.MemberID, req.InstanceID), ProtocolType: req.ProtocolType,
		SessionTimeout: time.Duration(req.SessionTimeoutMillis) * time.Millisecond, ConfirmID: req.Version >= 4,
	}
	join.Host, _, _ = net.SplitHostPort(r.socket.RemoteAddr().String()) // Another kind of address has no host.
	join.ClientID = strings.ToValidUTF8(r.clientID[:min(len(r.clientID), api.MaxNameBytes)], "")
	if join.RebalanceTimeout = time.Duration(req.RebalanceTimeoutMillis) * time.Millisecond; join.RebalanceTimeout <= 0 {
		join.RebalanceTimeout = join.SessionTimeout // Version 0 has none.
	}
	for _, p := range req.Protocols {
		if join.Protocols = append(join.Protocols, kafkagroups.Protocol{Name: p.Name, Metadata: p.Metadata}); req.ProtocolType == kafkagroups.ConsumerProtocol {
			join.Topics = append(join.Topics, subscribedTopics(p.Metadata)...)
		}
	}
	slices.Sort(join.Topics)
	join.Topics = slices.Compact(join.Topics)

	joined, err := wire.JoinKafkaGroup.Call(r.ctx, r.backend, join)
	if err != nil {
		return &kmsg.JoinGroupResponse{ErrorCode: groupErrorCode(err), Generation: -1, MemberID: req.MemberID}, nil
	}
	resp := &kmsg.JoinGroupResponse{ErrorCode: int16(joined.Code), Generation: joined.Generation, Protocol: &joined.Protocol, LeaderID: joined.Leader, MemberID: joined.MemberID}
	for _, m := range joined.Members {
		resp.Members = append(resp.Members, kmsg.JoinGroupResponseMember{MemberID: m.MemberID, InstanceID: instanceIDOf(m.Identity), ProtocolMetadata: m.Metadata})
	}
	return resp, nil
}

// subscribedTopics reads the list that begins every version of a consumer's metadata. It leaves
// out what no topic can be called.
func subscribedTopics(metadata []byte) (topics []string) {
	in := kbin.Reader{Src: metadata}
	in.Int16()
	for range in.ArrayLen() {
		if topic := in.String(); validate.Name("", topic) == nil {
			topics = append(topics, topic)
		}
	}
	return topics
}

// assignedPartitions reads a consumer's assignment. It returns nil for any other data.
func assignedPartitions(data []byte) map[string][]int32 {
	var assignment kmsg.ConsumerMemberAssignment
	if assignment.ReadFrom(data) != nil || len(assignment.Topics) == 0 {
		return nil
	}
	partitions := map[string][]int32{}
	for _, t := range assignment.Topics {
		if validate.Name("", t.Topic) == nil {
			partitions[t.Topic] = append(partitions[t.Topic], t.Partitions...)
		}
	}
	return partitions
}

func (r *request) syncGroup(req *kmsg.SyncGroupRequest) (kmsg.Response, error) {
	sync := &kafkagroups.Sync{Caller: callerOf(req.Group, req.MemberID, req.InstanceID, req.Generation), Assignments: map[string]kafkagroups.Assignment{}}
	for _, a := range req.GroupAssignment {
		sync.Assignments[a.MemberID] = kafkagroups.Assignment{Data: a.MemberAssignment, Partitions: assignedPartitions(a.MemberAssignment)}
	}
	synced, err := wire.SyncKafkaGroup.Call(r.ctx, r.backend, sync)
	if err != nil {
		return &kmsg.SyncGroupResponse{ErrorCode: groupErrorCode(err)}, nil
	}
	return &kmsg.SyncGroupResponse{ErrorCode: int16(synced.Code), MemberAssignment: synced.Assignment}, nil
}

func (r *request) heartbeat(req *kmsg.HeartbeatRequest) (kmsg.Response, error) {
	caller := callerOf(req.Group, req.MemberID, req.InstanceID, req.Generation)
	return &kmsg.HeartbeatResponse{ErrorCode: int16(resultOf(wire.KafkaHeartbeat.Call(r.ctx, r.backend, &caller)).Code)}, nil
}

func (r *request) leaveGroup(req *kmsg.LeaveGroupRequest) (kmsg.Response, error) {
	leave := &kafkagroups.Leave{Group: kafkagroups.Named(req.Group)}
	if req.Version < 3 {
		leave.Members = []kafkagroups.Identity{{MemberID: req.MemberID}}
		return &kmsg.LeaveGroupResponse{ErrorCode: int16(resultOf(wire.LeaveKafkaGroup.Call(r.ctx, r.backend, leave)).Of(0))}, nil
	}
	for _, m := range req.Members {
		leave.Members = append(leave.Members, identityOf(m.MemberID, m.InstanceID))
	}
	result := resultOf(wire.LeaveKafkaGroup.Call(r.ctx, r.backend, leave))
	resp := &kmsg.LeaveGroupResponse{ErrorCode: int16(result.Code)}
	for i, code := range result.Items {
		resp.Members = append(resp.Members, kmsg.LeaveGroupResponseMember{MemberID: req.Members[i].MemberID, InstanceID: req.Members[i].InstanceID, ErrorCode: int16(code)})
	}
	return resp, nil
}
