package metrics

import "github.com/prometheus/client_golang/prometheus"

func (s statsCollector) cold(g gauges) {
	records := g.define("topic_cold_records", "Those of the topic's records that are in the archive alone.", "topic")
	bytes := g.define("topic_cold_bytes", "The size of those records, before compression.", "topic")
	for _, t := range s.Topics {
		records(float64(t.Cold.Records), t.Name)
		bytes(float64(t.Cold.Bytes), t.Name)
	}
	g.define("cold_cache_bytes", "The size of the segments of cold records in this node's memory.")(float64(s.ColdCache.Bytes))
	fetches := prometheus.NewDesc("logd_cold_fetches_total", "Segments that this node has downloaded for readers, or failed to.", []string{"outcome"}, nil)
	g <- prometheus.MustNewConstMetric(fetches, prometheus.CounterValue, float64(s.ColdCache.Fetches-s.ColdCache.Failures), "ok")
	g <- prometheus.MustNewConstMetric(fetches, prometheus.CounterValue, float64(s.ColdCache.Failures), "failed")
}
