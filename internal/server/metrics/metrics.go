// Package metrics wraps an engine as a backend that counts its calls. It also answers the
// operations that are about the process: its Prometheus metrics and its profiles.
package metrics

import (
	"cmp"
	"context"
	"io"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/common/expfmt"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/server/engine"
)

// Monitor is a backend that counts the calls of an engine. It registers nothing globally,
// so a host program's own metrics are untouched.
type Monitor struct {
	engine   *engine.Engine
	registry *prometheus.Registry
	requests *prometheus.CounterVec
	refusals *prometheus.CounterVec
	commits  prometheus.Histogram

	kafkaConnections func() int

	// scraping allows one scrape at a time, since each holds a report of every consumer.
	scraping sync.Mutex
}

// New returns the monitor of e.
func New(e *engine.Engine) *Monitor {
	m := &Monitor{
		engine: e, registry: prometheus.NewRegistry(), kafkaConnections: func() int { return 0 },
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "logd_requests_total", Help: "Operations that this node answered, by error code or ok.",
		}, []string{"operation", "code"}),
		refusals: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "logd_http_refusals_total", Help: "HTTP requests that were answered with an error, by its code.",
		}, []string{"code"}),
		commits: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "logd_commit_duration_seconds", Help: "Time from this node's taking a request of commits until a majority had synced it.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 2, 16),
		}),
	}
	m.registry.MustRegister(m.requests, m.refusals, m.commits, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// WatchCertificate adds a gauge for the expiry of the node's peer certificate. Call it at
// most once.
func (m *Monitor) WatchCertificate(expiry func() time.Time) {
	m.registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "logd_peer_certificate_expiry_timestamp_seconds", Help: "When this node's peer certificate ends.",
	}, func() float64 { return float64(expiry().Unix()) }))
}

// WatchKafka gives the gauge of Kafka connections its value. Call it before the first scrape.
func (m *Monitor) WatchKafka(connections func() int) { m.kafkaConnections = connections }

// Refused counts an HTTP request that was answered with an error, whether or not it
// reached the monitor.
func (m *Monitor) Refused(code api.Code) { m.refusals.WithLabelValues(string(code)).Inc() }

func (m *Monitor) count(operation string, err error) {
	code := "ok"
	if err != nil {
		code = string(cmp.Or(api.CodeOf(err), "interrupted"))
	}
	m.requests.WithLabelValues(operation, code).Inc()
}

// Call answers an operation.
func (m *Monitor) Call(ctx context.Context, req wire.Request) (any, error) {
	began := time.Now()
	out, err := m.engine.Call(ctx, req)
	if m.count(req.Op.Name, err); req.Op == wire.Commit.Op && err == nil {
		m.commits.Observe(time.Since(began).Seconds())
	}
	return out, err
}

// Download answers an operation whose reply is a stream.
func (m *Monitor) Download(ctx context.Context, req wire.Request, w io.Writer) (err error) {
	switch req.Op {
	case wire.Metrics.Op:
		err = m.scrape(ctx, w)
	case wire.Profile.Op:
		err = profile(ctx, req.In.(*wire.ProfileRequest), w)
	default:
		err = m.engine.Download(ctx, req, w)
	}
	m.count(req.Op.Name, err)
	return err
}

func (m *Monitor) scrape(ctx context.Context, w io.Writer) error {
	families, err := m.gather(ctx)
	if err != nil {
		return err
	}
	format := expfmt.NewFormat(expfmt.TypeTextPlain)
	wire.Announce(w, string(format), -1)
	encoder := expfmt.NewEncoder(w, format)
	for _, family := range families {
		if err := encoder.Encode(family); err != nil {
			return err
		}
	}
	return nil
}
