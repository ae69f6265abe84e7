package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/kafkagroups"
	"github.com/logd/logd/internal/server/engine"
)

// gather returns the counters, and gauges of the node's current state.
func (m *Monitor) gather(ctx context.Context) ([]*dto.MetricFamily, error) {
	m.scraping.Lock()
	defer m.scraping.Unlock()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	stats, err := m.engine.Stats(ctx)
	if err != nil {
		return nil, err
	}
	gauged := prometheus.NewRegistry()
	gauged.MustRegister(statsCollector{stats, m.kafkaConnections()})
	return prometheus.Gatherers{m.registry, gauged}.Gather()
}

// statsCollector turns one reading of the engine's statistics into gauges. It describes
// nothing beforehand, which makes it an "unchecked" Prometheus collector.
type statsCollector struct {
	*engine.Stats
	kafkaConnections int
}

func (statsCollector) Describe(chan<- *prometheus.Desc) {}

func (s statsCollector) Collect(ch chan<- prometheus.Metric) {
	out := gauges(ch)
	s.node(out)
	s.archive(out)
	s.cold(out)
	s.topics(out)
	s.consumers(out)
	s.kafka(out)
}

type gauges chan<- prometheus.Metric

// define returns a function that sends one sample of a gauge.
func (g gauges) define(name, help string, labels ...string) func(value float64, labelValues ...string) {
	desc := prometheus.NewDesc("logd_"+name, help, labels, nil)
	return func(value float64, labelValues ...string) {
		g <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labelValues...)
	}
}

func boolValue(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func (s statsCollector) node(g gauges) {
	g.define("node_info", "Always 1. The labels name the node and its cluster.", "node", "cluster_id")(1, s.Name, s.ClusterID)
	g.define("has_leader", "1 if this node knows a leader.")(boolValue(s.Leader != ""))
	g.define("is_leader", "1 if this node leads.")(boolValue(s.Leader == s.Name))
	g.define("head_position", "The last position that this node holds.")(float64(s.Head))
	g.define("raft_term", "The Raft term, which rises with each election.")(float64(s.Term))
	g.define("raft_applied_index", "The last Raft entry that this node has applied.")(float64(s.AppliedIndex))
	g.define("raft_log_bytes", "The size of this node's Raft log.")(float64(s.LogBytes))
	g.define("disk_free_bytes", "Free space on the data directory's disk.")(float64(s.DiskFreeBytes))
	g.define("disk_size_bytes", "The size of the data directory's disk.")(float64(s.DiskTotalBytes))
	g.define("disk_low", "1 while appends are refused because of this node's disk.")(boolValue(s.LowDisk))
	g.define("snapshot_remaining_bytes", "What has yet to arrive of a snapshot that this node is receiving.")(float64(max(s.SnapshotTotalBytes-s.SnapshotReceivedBytes, 0)))

	up := g.define("member_up", "1 if the member answers this node.", "member")
	voter := g.define("member_voter", "1 if the member has a vote.", "member")
	lag := g.define("replication_lag_entries", "Raft entries by which the member trails the one that is furthest.", "member")
	for _, m := range s.Members {
		up(boolValue(m.Reachable), m.Name)
		if voter(boolValue(m.Voter), m.Name); m.Reachable {
			lag(float64(m.Lag), m.Name)
		}
	}
}

func (s statsCollector) archive(g gauges) {
	a := s.Archive
	g.define("archive_enabled", "1 if this node has an archive. Otherwise the other archive metrics are 0.")(boolValue(a.URL != ""))
	g.define("archive_lag_seconds", "The age of the oldest change that the archive cannot restore yet, or 0.")(a.Lag.Seconds())
	g.define("archive_awaiting_base", "1 while the latest commits cannot be restored until a base is uploaded.")(boolValue(a.AwaitingBase))
	g.define("archive_bytes", "The size of this history's bases and entries in the archive.")(float64(a.Bytes))
	gaps := prometheus.NewDesc("logd_archive_gaps_total", "Times that the archive could not be continued, and needed a new base.", nil, nil)
	g <- prometheus.MustNewConstMetric(gaps, prometheus.CounterValue, float64(a.Gaps))
	var from, through float64
	if n := len(a.Ranges); n > 0 {
		from, through = float64(a.Ranges[n-1].From.Time.Unix()), float64(a.Ranges[n-1].Through.Position)
	}
	g.define("archive_restorable_from_timestamp_seconds", "When the archive's last range without a gap begins, or 0.")(from)
	g.define("archive_restorable_position", "The last position that the archive can restore.")(through)
}

func (s statsCollector) topics(g gauges) {
	records := g.define("topic_records", "Records that the topic holds.", "topic")
	bytes := g.define("topic_bytes", "The size of the topic's records, before compression.", "topic")
	pending := g.define("schedules_pending", "Schedules that have yet to append their record.", "topic")
	overdue := g.define("schedules_overdue_seconds", "How long ago the earliest pending schedule was due, or 0.", "topic")
	fired := prometheus.NewDesc("logd_schedules_fired_total", "Schedules that have appended their record.", []string{"topic"}, nil)
	for _, t := range s.Topics {
		if totals := t.Schedules; totals.Pending+totals.Fired > 0 {
			late := 0.0
			if totals.Pending > 0 {
				late = max(time.Since(totals.Next).Seconds(), 0)
			}
			pending(float64(totals.Pending), t.Name)
			overdue(late, t.Name)
			g <- prometheus.MustNewConstMetric(fired, prometheus.CounterValue, float64(totals.Fired), t.Name)
		}
		records(float64(t.Records), t.Name)
		bytes(float64(t.Bytes), t.Name)
	}
	g.define("erasures_unfinished", "Erasures of keys that have begun and not ended.")(float64(s.UnfinishedErasures))
	erased := g.define("topic_erased_records", "Records that erasures have removed from the topic, once it has had one.", "topic")
	for name, n := range s.Erased {
		erased(float64(n), name)
	}
}

// consumers leaves out a value that could not be read. It has no series for partitions:
// there would be too many, and the consumer's report has them.
func (s statsCollector) consumers(g gauges) {
	state := g.define("consumer_state", "1 for the state that the consumer is in, and 0 for the others.", "type", "name", "state")
	halted := g.define("consumer_halted", "1, only while the consumer is halted.", "type", "name", "reason")
	undelivered := g.define("consumer_undelivered_records", "Records that the consumer passed without applying.", "type", "name", "cause")
	passedOver := g.define("consumer_passed_over_records", "Records that the consumer had no handler for.", "type", "name", "record_type")
	lag := g.define("consumer_lag_positions", "Positions by which the slowest partition trails the topic's high-water mark.", "type", "name", "topic")
	pending := g.define("consumer_pending_records", "Records that the consumer has yet to pass.", "type", "name", "topic")
	behind := g.define("consumer_behind_seconds", "The age of the oldest record that the consumer has yet to pass.", "type", "name", "topic")
	inFlight := g.define("queue_in_flight_records", "Records that are with a worker.", "name")
	stalled := g.define("queue_stalled", "1 while a running queue does not hand out its records for this reason, and else 0.", "name", "reason")
	dead := g.define("queue_dead_letters", "Dead letters that the queue holds.", "name")
	for _, r := range s.Consumers {
		kind := string(r.Type)
		for _, each := range [...]api.State{api.Running, api.Paused, api.Halted, api.Rebuilding} {
			state(boolValue(r.State == each), kind, r.Name, string(each))
		}
		if r.Halt != nil {
			halted(1, kind, r.Name, string(r.Halt.Reason))
		}
		undelivered(float64(r.Undelivered.Poison), kind, r.Name, "poison")
		undelivered(float64(r.Undelivered.Gap), kind, r.Name, "gap")
		undelivered(float64(r.Undelivered.Reset), kind, r.Name, "reset")
		for _, p := range r.PassedOver {
			passedOver(float64(p.Records), kind, r.Name, p.Type)
		}
		if r.Queue != nil {
			inFlight(float64(r.Queue.InFlight), r.Name)
			dead(float64(r.Queue.DeadLetters), r.Name)
			for _, reason := range [...]api.Stall{api.StallMaxInFlight, api.StallNoWorker} {
				stalled(boolValue(r.Queue.Stalled == reason), r.Name, string(reason))
			}
		}
		for _, t := range r.Topics {
			if t.Lag == nil || t.Pending == nil {
				continue
			}
			oldest := 0.0
			for _, p := range t.Partitions {
				if p.Behind != nil {
					oldest = max(oldest, p.Behind.Seconds())
				}
			}
			lag(float64(*t.Lag), kind, r.Name, t.Topic)
			pending(float64(*t.Pending), kind, r.Name, t.Topic)
			behind(oldest, kind, r.Name, t.Topic)
		}
	}
}

func (s statsCollector) kafka(g gauges) {
	g.define("kafka_connections", "Connections that Kafka clients have open to this node.")(float64(s.kafkaConnections))
	counts := map[kafkagroups.State]int{kafkagroups.Empty: 0, kafkagroups.Preparing: 0, kafkagroups.Completing: 0, kafkagroups.Stable: 0}
	for _, r := range s.Consumers {
		if r.Kafka != nil {
			counts[kafkagroups.State(r.Kafka.State)]++
		}
	}
	groups := g.define("kafka_groups", "Kafka groups that are in this step of the group protocol.", "state")
	for state, n := range counts {
		groups(float64(n), string(state))
	}
}
