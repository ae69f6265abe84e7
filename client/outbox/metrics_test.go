package outbox

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/logd/logd/internal/testkit"
)

func TestTheMetricsShowAStuckRelay(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, f *fixture) {
		scrape := func() *httptest.ResponseRecorder {
			reply := httptest.NewRecorder()
			f.Metrics().ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/", nil))
			return reply
		}
		want := func(rows, refused, failing float64) {
			t.Helper()
			parser := expfmt.NewTextParser(model.LegacyValidation)
			families := testkit.Must(parser.TextToMetricFamilies(scrape().Body))
			value := func(name string) float64 { return families["logd_outbox_"+name].Metric[0].Gauge.GetValue() }
			if value("rows") != rows || value("refused_rows") != refused || value("relay_failing") != failing || (value("oldest_seconds") > 3600) != (rows > 0) {
				t.Fatalf("want %v rows, %v refused and failing=%v, got:\n%s", rows, refused, failing, scrape().Body)
			}
		}
		want(0, 0, 0)
		f.add("missing", event("a", 1), event("a", 2))
		f.run(`UPDATE "{table}" SET added_at = '2001-01-01'`)
		testkit.WantText(t, f.Flush(f.ctx, f.c), "refused")
		f.ok(f.storeFailure(f.ctx, "logd is down"))
		want(2, 1, 1)

		f.run(`DROP TABLE "{table}"`)
		if code := scrape().Code; code != http.StatusServiceUnavailable {
			t.Errorf("without the table the status is %d", code)
		}
	})
}
