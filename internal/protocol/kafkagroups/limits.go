package kafkagroups

import (
	"time"

	"github.com/logd/logd/api"
)

const (
	// MaxGroups leaves room for other consumers, however many groups tools abandon.
	MaxGroups = api.MaxConsumers / 2
	// MaxMembers and MaxTopics bound what each change to a group has to copy.
	MaxMembers = 1000
	MaxTopics  = 1024
	// MaxCommitOffsets bounds one command, which searches an index for each offset.
	MaxCommitOffsets = 1024

	// MaxOffsetMetadataBytes is Kafka's default.
	MaxOffsetMetadataBytes = 4096
	// MaxGroupBytes bounds each kind of client data that a group keeps in every node's memory: its
	// members' protocols, their assignments, and its offsets' metadata.
	MaxGroupBytes = 4 << 20
	// maxProtocols bounds the protocols that one member offers.
	maxProtocols = 16
	// maxGroupIDBytes bounds a group's ID, and maxLabelBytes every other ID and name.
	maxGroupIDBytes = 1024
	maxLabelBytes   = 256
	// maxReadableBytes is how much of a client's text is kept in a name that is made from it.
	maxReadableBytes = 100

	// minSession keeps renewals from flooding the log. maxSession is the most that librdkafka allows.
	minSession = time.Second
	maxSession = time.Hour
	// FirstRebalanceDelay lets members that start together share their first generation.
	FirstRebalanceDelay = 300 * time.Millisecond

	// A group forgets a topic that it has neither subscribed to nor committed on for
	// OffsetRetention, or for IdleRetention if it never committed there. Both are as in Kafka.
	// A group that has stopped keeps its offsets on a topic with until_consumed.
	OffsetRetention = 7 * 24 * time.Hour
	IdleRetention   = 10 * time.Minute
)
