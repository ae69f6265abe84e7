package kafkaapi_test

import (
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd/api"
)

func TestAuthorizedOperationsAreGivenToThoseWhoAsk(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.declare("t", api.TopicSettings{})
	c := dial(t, n.KafkaAddr())
	for _, asked := range []bool{false, true} {
		meta := ask[*kmsg.MetadataResponse](c, &kmsg.MetadataRequest{Version: 8, IncludeClusterAuthorizedOperations: asked, IncludeTopicAuthorizedOperations: asked})
		groups := ask[*kmsg.DescribeGroupsResponse](c, &kmsg.DescribeGroupsRequest{Version: 3, Groups: []string{"g"}, IncludeAuthorizedOperations: asked})
		for kind, bits := range map[string]int32{"cluster": meta.AuthorizedOperations, "topic": meta.Topics[0].AuthorizedOperations, "group": groups.Groups[0].AuthorizedOperations} {
			if omitted, describes := bits == math.MinInt32, bits&(1<<kmsg.ACLOperationDescribe) != 0; omitted == asked || describes != asked {
				t.Errorf("asked=%t: the %s has the operations %b", asked, kind, bits)
			}
		}
	}
}
