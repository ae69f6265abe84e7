package consumer_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/cmd/logd/internal/cli/clitest"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/internal/testkit/plain"
)

func TestAnOperatorSeesWhatAProjectionPassedOverAndRead(t *testing.T) {
	t.Parallel()
	s := clitest.NewSession(t)
	s.Node.Append("orders", clitest.ThreeOrders)
	const p = "/v1/consumers/projection/p"
	s.Node.Do("PUT "+p, `{"topics":["orders"],"distribution":"single-owner"}`).OK()
	lease := strconv.Quote(plain.As[struct{ Leases []api.Lease }](s.Node.Do("POST "+p+"/poll", `{"instance":"i"}`)).Leases[0].Token)
	s.Node.Do("POST "+p+"/pass-over", `{"records":[{"lease":`+lease+`,"type":"re\"fund","positions":[1,2]}]}`).OK()
	s.Node.Do("POST "+p+"/pass-over", `{"records":[{"lease":`+lease+`,"positions":[]}]}`).Refused(400, "invalid")
	s.Node.Do("POST "+p+"/consult", `{"lease":`+lease+`,"topic":"limits"}`).OK()

	s.OK("consumer list", "no handler for 1 type")
	s.OK("consumer show p", `2 records of type "re\"fund"`, "limits")
	const metric = `logd_consumer_passed_over_records{name="p",record_type="re\"fund",type="projection"} 2`
	if metrics := string(s.Node.Do("GET /metrics", "").OK().Body); !strings.Contains(metrics, metric) {
		t.Errorf("the metrics lack %s", metric)
	}
	s.Expect(exit.StatusFailed, "consumer rebuild p --yes --force", "read_again")
	s.Node.Do("PUT "+p, `{"read_again":true}`).OK()
	s.WantPreviewOnly("consumer rebuild p --emit-again", "a second time", "decide again")
}
