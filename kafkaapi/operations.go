package kafkaapi

import (
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// What logd can do with each kind of resource, as bits. Like a Kafka broker without ACLs, it gives
// every caller the same list; a token's rights are checked when it tries one.
const (
	groupOperations   = 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationDelete | 1<<kmsg.ACLOperationDescribe
	clusterOperations = 1<<kmsg.ACLOperationCreate | 1<<kmsg.ACLOperationDescribe | 1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationIdempotentWrite
	topicOperations   = groupOperations | 1<<kmsg.ACLOperationWrite | 1<<kmsg.ACLOperationCreate | 1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationAlterConfigs
)

// authorizedOperations fills the field of that name. kafka-python fails if it asks, and is told that
// the field was left out.
func authorizedOperations(asked bool, operations int32) int32 {
	if !asked {
		return math.MinInt32
	}
	return operations
}
