package main

import (
	"strconv"
	"strings"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/testkit/plain"
)

func TestAnOperatorSeesWhatAProjectionPassedOverAndRead(t *testing.T) {
	t.Parallel()
	s := newSession(t)
	s.node.Append("orders", threeOrders)
	const p = "/v1/consumers/projection/p"
	s.node.Do("PUT "+p, `{"topics":["orders"],"distribution":"single-owner"}`).OK()
	lease := strconv.Quote(plain.As[struct{ Leases []api.Lease }](s.node.Do("POST "+p+"/poll", `{"instance":"i"}`)).Leases[0].Token)
	s.node.Do("POST "+p+"/pass-over", `{"records":[{"lease":`+lease+`,"type":"re\"fund","positions":[1,2]}]}`).OK()
	s.node.Do("POST "+p+"/pass-over", `{"records":[{"lease":`+lease+`,"positions":[]}]}`).Refused(400, "invalid")
	s.node.Do("POST "+p+"/consult", `{"lease":`+lease+`,"topic":"limits"}`).OK()

	s.ok("consumer list", "no handler for 1 type")
	s.ok("consumer show p", `2 records of type "re\"fund"`, "limits")
	const metric = `logd_consumer_passed_over_records{name="p",record_type="re\"fund",type="projection"} 2`
	if metrics := string(s.node.Do("GET /metrics", "").OK().Body); !strings.Contains(metrics, metric) {
		t.Errorf("the metrics lack %s", metric)
	}
	s.expect(exitFailed, "consumer rebuild p --yes --force", "read_again")
	s.node.Do("PUT "+p, `{"read_again":true}`).OK()
	s.unconfirmed("consumer rebuild p --emit-again", "a second time", "decide again")
}
