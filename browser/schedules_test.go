package browser

import "testing"

func TestATopicListsItsPendingSchedules(t *testing.T) {
	n := withTopic(t, 1, 1)
	n.Do("PUT /v1/topics/orders/schedules/%3Cb%3Eexpire", `{"at": "2200-01-01T00:00:00Z", "record": {"key": "order-7", "type": "expired", "value": 1.0}}`).OK()
	p := open(t, n.URL, "#/topics/orders")
	p.sees(".stats", "Pending schedules 1")
	p.press("Schedules")
	p.sees("main .row", "2200-01-01 00:00:00.000", "<b>expire", "order-7", "expired", "1.0")
	n.Do("DELETE /v1/topics/orders/schedules/%3Cb%3Eexpire", "").OK()
	p.sees("main", "No pending schedules")
}
