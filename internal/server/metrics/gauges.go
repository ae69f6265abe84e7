package metrics

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/server/engine"
)

func (m *Monitor) gather(ctx context.Context) ([]*dto.MetricFamily, error) {
	m.scraping.Lock()
	defer m.scraping.Unlock()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	f, err := m.engine.Figures(ctx)
	if err != nil {
		return nil, err
	}
	now := prometheus.NewRegistry()
	now.MustRegister(figures{f})
	return prometheus.Gatherers{m.registry, now}.Gather()
}

// figures collects one moment's figures. It describes nothing beforehand, which
// makes it what the library calls an unchecked collector.
type figures struct{ *engine.Figures }

func (figures) Describe(chan<- *prometheus.Desc) {}

func (f figures) Collect(ch chan<- prometheus.Metric) {
	out := gauges(ch)
	f.node(out)
	f.topics(out)
	f.consumers(out)
}

type gauges chan<- prometheus.Metric

// named returns the function that sends one sample of a gauge.
func (g gauges) named(name, help string, labels ...string) func(value float64, labelValues ...string) {
	desc := prometheus.NewDesc("logd_"+name, help, labels, nil)
	return func(value float64, labelValues ...string) {
		g <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labelValues...)
	}
}

func flag(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func (f figures) node(g gauges) {
	g.named("node_info", "Always 1. The labels name the node and its cluster.", "node", "cluster_id")(1, f.Name, f.ClusterID)
	g.named("has_leader", "1 if this node knows a leader.")(flag(f.Leader != ""))
	g.named("is_leader", "1 if this node leads.")(flag(f.Leader == f.Name))
	g.named("head_position", "The last position that this node holds.")(float64(f.Head))
	g.named("raft_term", "The Raft term, which rises with each election.")(float64(f.Term))
	g.named("raft_applied_index", "The last Raft entry that this node has applied.")(float64(f.AppliedIndex))
	g.named("raft_log_bytes", "The size of this node's Raft log.")(float64(f.LogBytes))
	g.named("disk_free_bytes", "Free space on the data directory's disk.")(float64(f.DiskFreeBytes))
	g.named("disk_size_bytes", "The size of the data directory's disk.")(float64(f.DiskTotalBytes))
	g.named("disk_low", "1 while appends are refused because of this node's disk.")(flag(f.LowDisk))
	g.named("snapshot_remaining_bytes", "What has yet to arrive of a snapshot that this node is receiving.")(float64(max(f.SnapshotTotalBytes-f.SnapshotReceivedBytes, 0)))

	up := g.named("member_up", "1 if the member answers this node.", "member")
	voter := g.named("member_voter", "1 if the member has a vote.", "member")
	lag := g.named("replication_lag_entries", "Raft entries by which the member trails the one that is furthest.", "member")
	for _, m := range f.Members {
		up(flag(m.Reachable), m.Name)
		if voter(flag(m.Voter), m.Name); m.Reachable {
			lag(float64(m.Lag), m.Name)
		}
	}
}

func (f figures) topics(g gauges) {
	records := g.named("topic_records", "Records that the topic holds.", "topic")
	bytes := g.named("topic_bytes", "The size of the topic's records, before compression.", "topic")
	for _, t := range f.Topics {
		records(float64(t.Records), t.Name)
		bytes(float64(t.Bytes), t.Name)
	}
}

// consumers leaves out a figure that could not be read. Partitions are left out too:
// they would multiply the series, and the report has them.
func (f figures) consumers(g gauges) {
	state := g.named("consumer_state", "1 for the state that the consumer is in, and 0 for the others.", "type", "name", "state")
	halted := g.named("consumer_halted", "1, only while the consumer is halted.", "type", "name", "reason")
	undelivered := g.named("consumer_undelivered_records", "Records that the consumer passed without applying.", "type", "name", "cause")
	passedOver := g.named("consumer_passed_over_records", "Records that the consumer had no handler for.", "type", "name", "record_type")
	lag := g.named("consumer_lag_positions", "Positions by which the slowest partition trails the topic's high-water mark.", "type", "name", "topic")
	pending := g.named("consumer_pending_records", "Records that the consumer has yet to pass.", "type", "name", "topic")
	behind := g.named("consumer_behind_seconds", "The age of the oldest record that the consumer has yet to pass.", "type", "name", "topic")
	inFlight := g.named("queue_in_flight_records", "Records that are with a worker.", "name")
	stalled := g.named("queue_stalled", "1 while a running queue does not hand out its records for this reason, and else 0.", "name", "reason")
	dead := g.named("queue_dead_letters", "Dead letters that the queue holds.", "name")
	for _, r := range f.Consumers {
		kind := string(r.Type)
		for _, s := range [...]api.State{api.Running, api.Paused, api.Halted, api.Rebuilding} {
			state(flag(r.State == s), kind, r.Name, string(s))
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
				stalled(flag(r.Queue.Stalled == reason), r.Name, string(reason))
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
