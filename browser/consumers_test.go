package browser

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
)

func TestAHaltedConsumerShowsItsRecordAndGoesOn(t *testing.T) {
	n := withTopic(t, 1, 10)
	c := n.declare("projection/totals", `{"topics": ["orders"], "max_attempts": 1}`)
	c.work("a", 3)
	c.fail("a", "<b>no price</b>")

	p := open(t, n.URL, "")
	p.sees(".verdict", "1 thing needs attention", "projection/totals halted", "<b>no price</b>")
	p.until("document.title", "(1) Overview · logd")
	p.press("projection/totals")
	p.sees(".halt", "a record keeps failing", "<b>no price</b>", `{ "n": 4 }`)
	p.press("Try again")
	p.sees("header.page", "Running")
	c.wantState("RUNNING", 7)
	p.until("document.activeElement.tagName", "MAIN") // The button is gone, and the keyboard is not lost.

	c.fail("a", "still no price")
	p.press("Pause")
	p.press("Resume")
	p.sees(".toast", "still halted because a record keeps failing")
	p.press("Skip record…")
	p.sees("dialog", "Skip record 4?")
	p.keys(kb.Escape)
	p.until("document.activeElement.textContent", "Skip record…")
	c.wantState("HALTED", 7)
	p.press("Skip record…")
	p.press("Skip record")
	p.sees("[aria-label='Skipped records']", "4 orders", "still no price")
	c.wantState("RUNNING", 6)

	p.press("Pause")
	p.sees("header.page", "Paused")
	c.wantState("PAUSED", 6)
	p.press("Resume")
	p.sees("header.page", "Running")
	c.wantState("RUNNING", 6)
}

func TestSkippingNeverTakesARecordThatTheUserHasNotSeen(t *testing.T) {
	n := withTopic(t, 1, 3)
	c := n.declare("group/g", `{"topics": ["orders"], "max_attempts": 1}`)
	c.fail("a", "first")
	p := open(t, n.URL, "#/consumers/group/g", "status of 409")
	p.press("Skip record…")
	c.post("resume-past-poison", `{"position": 1}`)
	c.fail("a", "second")
	p.sees(".halt", "second")
	p.press("Skip record")
	p.sees("dialog [role=alert]", "not halted on a poison record at position 1")
	c.wantState("HALTED", 2)
}

func TestTheMapAndTheChartFollowTheConsumer(t *testing.T) {
	n := withTopic(t, 2, 40)
	c := n.declare("group/g", `{"topics": ["orders"]}`)
	p := open(t, n.URL, "#/consumers/group/g")
	p.sees(".lanes", "No owner unclaimed")
	p.sees(".chart .reading", "40 pending")
	p.until(`document.querySelector('.plot').ariaValueMax > 0`, "true") // That sample is kept.

	c.join("a", "b", "c")
	var want []string
	for _, instance := range []string{"a", "b", "c"} {
		lane := instance + " " + instance + ".internal Idle: it owns nothing"
		for _, l := range c.poll(instance, 1).Leases {
			lane = fmt.Sprintf("%s %[1]s.internal %d 0", instance, l.Partition)
		}
		c.work(instance, 100)
		want = append(want, lane)
	}
	p.reads(".lanes > li", strings.Join(want, " "))
	p.until(textOf(".chart .reading")+".startsWith('0 pending')", "true")
	p.until(`/,0\.00L.*,100\.00$/.test(document.querySelector('.plot .line').getAttribute('d'))`, "true")
	p.eval(`document.querySelector('.plot').focus()`)
	p.keys(strings.Repeat(kb.ArrowLeft, 40))
	p.sees(".chart .reading", "40 pending")
	p.press("Time")
	p.sees(".chart .reading", "0s behind")
}

func TestTypesWithoutAHandlerAndReadsThatBarARebuildAreShown(t *testing.T) {
	n := withTopic(t, 1, 4)
	n.CreateTopic("rates", "")
	c := n.declare("projection/totals", `{"topics": ["orders"]}`)
	lease := c.poll("a", 4).Leases[0].Lease
	c.post("pass-over", fillIn(`{"records": [{"lease": §, "type": "t1", "positions": [1, 3]}]}`, lease))
	c.post("consult", fillIn(`{"lease": §, "topic": "rates"}`, lease))
	c.work("a", 4)
	p := open(t, n.URL, "#/consumers/projection/totals")
	p.reads("[aria-label='Types without a handler'] .row", "t1 2")
	p.inspect("passed-over")
	p.press("Rebuild…")
	p.sees("dialog", "It cannot be rebuilt: its handlers have read rates")
	p.awaitDisabled("Rebuild")
}
