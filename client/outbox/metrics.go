package outbox

import (
	"fmt"
	"net/http"
)

// Metrics returns a handler that serves [Outbox.Status] for Prometheus to scrape. It reads the
// database, so it reports a backlog even if no relay runs. If it cannot, it answers 503.
func (o *Outbox) Metrics() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s, err := o.Status(r.Context())
		if err != nil { // The driver's error may name the database's host and user.
			http.Error(w, "the outbox's database cannot be read", http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		gauge := func(name, help string, value any) {
			fmt.Fprintf(w, "# HELP %[1]s %[2]s\n# TYPE %[1]s gauge\n%[1]s{table=%[3]q} %[4]v\n", name, help, o.cfg.Table, value)
		}
		failing := 0
		if s.RelayError != "" {
			failing = 1
		}
		gauge("logd_outbox_rows", "Rows that wait to be appended.", s.Rows)
		gauge("logd_outbox_oldest_seconds", "The longest that one of them has waited, or 0.", s.OldestAge.Seconds())
		gauge("logd_outbox_refused_rows", "Rows that were refused, and hold up their keys.", s.Refused)
		gauge("logd_outbox_relay_failing", "1 if a relay's last step failed.", failing)
	})
}
