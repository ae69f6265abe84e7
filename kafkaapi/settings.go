package kafkaapi

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/logd/logd/api"
)

// These four of Kafka's configs are a topic's settings. Any other is accepted only if logd already
// does at least what it asks, and is not stored.
const (
	cleanupPolicy     = "cleanup.policy"
	retentionMs       = "retention.ms"
	retentionBytes    = "retention.bytes"
	deleteRetentionMs = "delete.retention.ms"
)

const (
	// maxMessageConfig is Kafka's default for max.message.bytes, which is logd's largest value and a
	// batch's framing.
	maxMessageConfig = api.MaxValueBytes + 12
	// longestMillis is what a time.Duration holds. Tools ask for more when they mean "for ever".
	longestMillis = math.MaxInt64 / int64(time.Millisecond)
)

var cleanupPolicies = map[api.TopicKind]string{api.Events: "delete", api.ReadModel: "compact"}

// config is one of Kafka's, as it is described.
type config struct {
	name, value string
	// chosen says that the value is not the default.
	chosen, readOnly bool
}

func (b *adminBatch) majority() int { return b.members/2 + 1 }

func (b *adminBatch) topicConfigs(s api.TopicSettings) []config {
	number := func(name string, value, byDefault int64) config {
		return config{name: name, value: strconv.FormatInt(value, 10), chosen: value != byDefault}
	}
	age, tombstones := int64(-1), api.DefaultTombstoneRetention
	if s.Retention.MaxAge != nil {
		age = s.Retention.MaxAge.Milliseconds()
	}
	if s.TombstoneRetention != nil {
		tombstones = *s.TombstoneRetention
	}
	configs := []config{
		{name: cleanupPolicy, value: cleanupPolicies[s.Kind], chosen: s.Kind == api.ReadModel},
		number(retentionMs, age, -1),
		number(retentionBytes, bytesPerPartition(s), -1),
		number(deleteRetentionMs, tombstones.Milliseconds(), api.DefaultTombstoneRetention.Milliseconds()),
		number("max.message.bytes", maxMessageConfig, maxMessageConfig),
		{name: "min.insync.replicas", value: strconv.Itoa(b.majority())},
		{name: "message.timestamp.type", value: "CreateTime"},
		{name: "unclean.leader.election.enable", value: "false"},
	}
	if s.Retention.UntilConsumed != nil { // Without this, the topic would seem to keep everything.
		configs = append(configs, config{name: untilConsumed, value: "true", chosen: true, readOnly: true})
	}
	return configs
}

const untilConsumed = "logd.retention.until_consumed"

func bytesPerPartition(s api.TopicSettings) int64 {
	if s.Retention.MaxBytes == nil {
		return -1
	}
	return *s.Retention.MaxBytes / int64(s.Partitions)
}

// brokerConfigs returns those that tools read before they create topics.
func (b *adminBatch) brokerConfigs() (configs []config) {
	for _, c := range [][2]string{
		{"auto.create.topics.enable", "true"},
		{"default.replication.factor", strconv.Itoa(b.members)},
		{"delete.topic.enable", "true"},
		{"log.cleanup.policy", "delete"},
		{"log.message.timestamp.type", "CreateTime"},
		{"log.retention.bytes", "-1"},
		{"log.retention.ms", "-1"},
		{"message.max.bytes", strconv.Itoa(maxMessageConfig)},
		{"min.insync.replicas", strconv.Itoa(b.majority())},
		{"num.partitions", strconv.Itoa(api.DefaultPartitions)},
	} {
		configs = append(configs, config{name: c[0], value: c[1], readOnly: true})
	}
	return configs
}

// settingsFor returns the update that gives a topic these configs, in which nil is the default. A
// new topic's present settings have no kind. The update names the kind and the partitions that
// it was worked out for, so it is refused if the topic has been replaced by a different one.
func (b *adminBatch) settingsFor(now api.TopicSettings, configs map[string]*string) (next api.TopicSettings, err error) {
	next = api.TopicSettings{Partitions: now.Partitions, Kind: cmp.Or(now.Kind, api.Events)}
	if policy, given := configs[cleanupPolicy]; given {
		if next.Kind, err = kindFor(policy); err != nil {
			return next, err
		} else if now.Kind != "" && next.Kind != now.Kind {
			return next, refusal(kerr.InvalidConfig, "%s is %s, and cannot change; create another topic", cleanupPolicy, cleanupPolicies[now.Kind])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		switch value := configs[name]; name {
		case cleanupPolicy:
		case retentionMs, retentionBytes, deleteRetentionMs:
			err = setRetention(&next, now, name, value)
		default:
			err = b.checkMet(now, name, value)
		}
		if err != nil {
			break
		}
	}
	return next, err
}

func kindFor(policy *string) (api.TopicKind, error) {
	if policy == nil {
		return api.Events, nil
	}
	for kind, name := range cleanupPolicies {
		if strings.TrimSpace(*policy) == name {
			return kind, nil
		}
	}
	return "", refusal(kerr.InvalidConfig, "%s is %.200q, and must be either delete or compact", cleanupPolicy, *policy)
}

// setRetention puts one config into next. As in Kafka, it has no effect under the other policy.
func setRetention(next *api.TopicSettings, now api.TopicSettings, name string, value *string) (err error) {
	n, least := int64(-1), int64(-1)
	if name == deleteRetentionMs {
		n, least = api.DefaultTombstoneRetention.Milliseconds(), 0
	}
	if value != nil {
		if n, err = strconv.ParseInt(strings.TrimSpace(*value), 10, 64); err != nil || n < least {
			return refusal(kerr.InvalidConfig, "%s is %.200q, and must be a whole number of at least %d", name, *value, least)
		}
	}
	// scaled returns n in logd's units, in which 0 is no limit.
	scaled := func(unit int64) int64 {
		if n < 0 || n > math.MaxInt64/unit {
			return 0
		}
		return max(n, 1) * unit
	}
	switch compacted := next.Kind == api.ReadModel; {
	case name == deleteRetentionMs && compacted:
		next.TombstoneRetention = new(time.Duration(min(n, longestMillis)) * time.Millisecond)
	case name == retentionMs && !compacted:
		next.Retention.MaxAge = new(time.Duration(scaled(int64(time.Millisecond))))
	case name == retentionBytes && !compacted && n != bytesPerPartition(now): // Sending back a rounded figure changes nothing.
		next.Retention.MaxBytes = new(scaled(int64(next.Partitions)))
	}
	return nil
}

// checkMet refuses a config unless logd already does at least what it asks.
func (b *adminBatch) checkMet(now api.TopicSettings, name string, value *string) error {
	if value == nil && name != untilConsumed {
		return nil
	}
	text := strings.TrimSpace(*cmp.Or(value, new("")))
	oneOf := func(choices ...string) error {
		if !slices.Contains(choices, text) {
			return refusal(kerr.InvalidConfig, "%s is %.200q, and logd can honour only %s", name, text, strings.Join(choices, ", "))
		}
		return nil
	}
	within := func(least, most float64) error {
		if n, err := strconv.ParseFloat(text, 64); err != nil || !(least <= n && n <= most) {
			return refusal(kerr.InvalidConfig, "%s is %.200q, and logd can honour only %.0f to %.0f", name, text, least, most)
		}
		return nil
	}
	switch name {
	case "min.insync.replicas":
		return within(1, float64(b.majority()))
	case "max.message.bytes":
		return within(0, maxMessageConfig)
	case "min.compaction.lag.ms":
		return oneOf("0")
	case "message.timestamp.type":
		return oneOf("CreateTime")
	case untilConsumed:
		return oneOf(strconv.FormatBool(now.Retention.UntilConsumed != nil))
	case "unclean.leader.election.enable", "preallocate":
		return oneOf("false", "true")
	case "compression.type": // logd compresses what it stores in its own way.
		return oneOf("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd")
	case "min.cleanable.dirty.ratio": // Compaction waits for no amount of garbage.
		return within(0, 1)
	case "flush.messages", "flush.ms", // Every write is synced.
		"segment.bytes", "segment.ms", "segment.jitter.ms", "segment.index.bytes", "index.interval.bytes": // Removal waits for no segment.
		return within(0, math.MaxInt64)
	}
	return refusal(kerr.InvalidConfig, "logd has nothing that honours %.200q; leave it out", name)
}
