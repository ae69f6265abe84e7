package kafkaapi

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd/internal/protocol/kafkagroups"
	"github.com/logd/logd/internal/protocol/wire"
)

func init() {
	register(0, 2, (*request).listGroups)
	register(0, 4, (*request).describeGroups)
	register(0, 1, (*request).deleteGroups)
}

// maxDescribedBytes bounds the members' data in one reply to DescribeGroups.
const maxDescribedBytes = 8 * kafkagroups.MaxGroupBytes

// listGroups lists the groups on the node that FindCoordinator names, and none on the others.
// Clients ask every node, and join the lists.
func (r *request) listGroups(*kmsg.ListGroupsRequest) (kmsg.Response, error) {
	list, err := wire.ListKafkaGroups.Call(r.ctx, r.backend, &wire.Empty{})
	var brokers *wire.Brokers
	if err == nil {
		brokers, err = r.brokers()
	}
	if err != nil {
		return &kmsg.ListGroupsResponse{ErrorCode: groupErrorCode(err)}, nil
	}
	resp := new(kmsg.ListGroupsResponse)
	if brokers.Leader.Name == brokers.Self {
		for _, g := range list.Groups {
			resp.Groups = append(resp.Groups, kmsg.ListGroupsResponseGroup{Group: string(g.ID), ProtocolType: g.ProtocolType})
		}
	}
	return resp, nil
}

func (r *request) describeGroups(req *kmsg.DescribeGroupsRequest) (kmsg.Response, error) {
	if err := checkGroupCount(req.Groups); err != nil {
		return nil, err
	}
	resp, size := new(kmsg.DescribeGroupsResponse), 0
	for _, id := range req.Groups {
		group, code := r.describeGroup(id)
		out := kmsg.DescribeGroupsResponseGroup{AuthorizedOperations: authorizedOperations(req.IncludeAuthorizedOperations, groupOperations)}
		out.ErrorCode, out.Group, out.State, out.ProtocolType = code, id, string(group.State), group.ProtocolType
		stable := group.State == kafkagroups.Stable // Until then, Kafka gives nothing that depends on the protocol.
		if stable {
			out.Protocol = group.Protocol
		}
		for _, m := range group.Members {
			member := kmsg.DescribeGroupsResponseGroupMember{MemberID: m.MemberID, InstanceID: instanceIDOf(m.Identity), ClientID: m.ClientID, ClientHost: "/" + m.Host}
			if stable {
				member.ProtocolMetadata, member.MemberAssignment = m.Metadata, m.Assignment
			}
			out.Members = append(out.Members, member)
			size += len(member.MemberID) + len(member.ClientID) + len(m.InstanceID) + len(member.ProtocolMetadata) + len(member.MemberAssignment)
		}
		if size > maxDescribedBytes {
			return nil, fmt.Errorf("%w: the groups' descriptions exceed %d bytes; ask for fewer at a time", errProtocol, maxDescribedBytes)
		}
		resp.Groups = append(resp.Groups, out)
	}
	return resp, nil
}

func (r *request) deleteGroups(req *kmsg.DeleteGroupsRequest) (kmsg.Response, error) {
	if err := checkGroupCount(req.Groups); err != nil {
		return nil, err
	}
	resp := new(kmsg.DeleteGroupsResponse)
	for _, id := range req.Groups {
		result := resultOf(wire.DeleteKafkaGroup.Call(r.ctx, r.backend, new(kafkagroups.Named(id))))
		resp.Groups = append(resp.Groups, kmsg.DeleteGroupsResponseGroup{Group: id, ErrorCode: int16(result.Code)})
	}
	return resp, nil
}

func checkGroupCount(ids []string) error {
	if len(ids) > kafkagroups.MaxGroups {
		return fmt.Errorf("%w: a request names %d groups, and the limit is %d", errProtocol, len(ids), kafkagroups.MaxGroups)
	}
	return nil
}
