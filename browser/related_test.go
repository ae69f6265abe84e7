package browser

import (
	"testing"

	"github.com/logd/logd"
)

func TestCausesAreFollowedBothWays(t *testing.T) {
	n := start(t, logd.Config{}, nil)
	for _, topic := range []string{"orders", "payments", "mail"} {
		n.CreateTopic(topic, "")
	}
	n.Append("orders", `{"key":"ada","type":"placed","value":{"cents":500}} {"key":"bob","type":"placed","value":{"cents":700}}`)
	n.Append("payments", `{"key":"ada","type":"charged","value":{"cents":500},"tags":["logd-cause:orders/1","logd-correlation:orders/1"]}`)
	n.Append("mail", `{"key":"ada","type":"sent","value":"Thanks","tags":["own","logd-cause:payments/3","logd-correlation:orders/1"]}`)

	p := open(t, n.URL, "#/topics/mail?at=4")
	p.sees(".record", "Cause", "3 in payments", "own")
	p.press("3 in payments")
	p.sees(".record", "1 in orders")
	p.press("What it caused")
	p.reads("h1", "Related records")
	p.reads(".row .position", "4")
	p.press("4")
	p.press("orders/1")
	p.sees(".records", "placed", "charged", "sent")
	p.until(`String(document.querySelectorAll('.row').length)`, "3")
	p.inspect("related")
	p.visit("#/related?cause=orders/2")
	p.sees(".empty", "No such records")
}
