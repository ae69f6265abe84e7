package wire

import "reflect"

// unrouted returns an operation that only a node's own Kafka server calls. It is not in [Ops],
// and has no HTTP route.
func unrouted[In, Out any](name string, right Right, retry Retry) Typed[In, Out] {
	return Typed[In, Out]{&Op{Name: name, Right: right, Retry: retry, In: reflect.TypeFor[In](), Out: reflect.TypeFor[Out]()}}
}

var (
	// KafkaBrokers lists the members that Kafka clients can use. It needs no quorum.
	KafkaBrokers = unrouted[Empty, Brokers]("kafka-brokers", RightRead, RetryRead)
	// KafkaTopics counts the partitions of topics on which the caller has any right.
	KafkaTopics = unrouted[KafkaTopicsRequest, KafkaTopicList]("kafka-topics", RightRead, RetryRead)
)

// Brokers is the members that have a Kafka port and have answered lately.
type Brokers struct {
	ClusterID string
	// Self is the name of the answering node.
	Self string
	// Members is sorted by name, and includes the answering node.
	Members []Broker
	// Leader is the cluster's leader if it is one of Members, and otherwise the first of them.
	Leader Broker
}

// Broker is a member, and its address for Kafka clients.
type Broker struct{ Name, Address string }

// KafkaTopicsRequest names topics. Nil means all that the caller may see.
type KafkaTopicsRequest struct{ Topics []string }

// KafkaTopicList has an entry for each topic of the request, in order.
type KafkaTopicList struct{ Topics []KafkaTopic }

// KafkaTopic is a topic's number of partitions, or the reason that there is none.
type KafkaTopic struct {
	Name       string
	Partitions int
	Err        error
}
