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
	c.is("RUNNING", 7)
	p.until("document.activeElement.tagName", "MAIN") // The button is gone, and the keyboard is not lost.

	c.fail("a", "still no price")
	p.press("Pause")
	p.press("Resume")
	p.sees(".toast", "still halted because a record keeps failing")
	p.press("Skip record…")
	p.sees("dialog", "Skip record 4?")
	p.keys(kb.Escape)
	p.until("document.activeElement.textContent", "Skip record…")
	c.is("HALTED", 7)
	p.press("Skip record…")
	p.press("Skip record")
	p.sees("[aria-label='Skipped records']", "4 orders", "still no price")
	c.is("RUNNING", 6)

	p.press("Pause")
	p.sees("header.page", "Paused")
	c.is("PAUSED", 6)
	p.press("Resume")
	p.sees("header.page", "Running")
	c.is("RUNNING", 6)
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
	c.is("HALTED", 2)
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

func TestAResetIsPreviewedBeforeItIsMade(t *testing.T) {
	n := withTopic(t, 1, 20)
	c := n.declare("projection/totals", `{"topics": ["orders"]}`)
	c.work("a", 15)
	p := open(t, n.URL, "#/consumers/projection/totals")
	p.press("Reset…")
	p.off("Reset")
	p.press("Preview")
	p.sees("dialog", "15 records would be delivered again", "15 → 0", "5 → 20")
	c.is("RUNNING", 5)

	p.fill("Move to", kb.ArrowDown+kb.ArrowDown)
	p.fill("First position to deliver", "11")
	p.sees("dialog", "Preview shows what would change")
	p.off("Reset")
	p.keys(kb.Enter)
	p.sees("dialog", "5 records would be delivered again")
	p.off("Reset")
	p.tick("Apply those records twice. A rebuild would not.")
	p.press("Reset")
	p.sees(".toast", "Reset projection/totals.")
	c.is("RUNNING", 10)

	p.press("Reset…")
	p.fill("Move to", kb.ArrowDown)
	p.press("Preview")
	p.sees("dialog", "10 records would be passed over")
	p.press("Reset")
	p.sees(".stats", "Pending 0")
	c.is("RUNNING", 0)
}

func TestARebuildIsPreviewedAndAGapMustBeAccepted(t *testing.T) {
	n := withTopic(t, 1, 20)
	c := n.declare("projection/totals", `{"topics": ["orders"], "tables": ["sums"]}`)
	c.work("a", 20)
	p := open(t, n.URL, "#/consumers/projection/totals", "status of 410")
	p.press("Rebuild…")
	p.sees("dialog", "replay 20 records", "sums will be built anew")
	c.is("RUNNING", 0)
	p.press("Rebuild")
	p.sees("header.page", "Rebuilding")
	c.is("REBUILDING", 20)

	n.CreateTopic("orders", `{"retention": {"max_bytes": 1}}`)
	n.Insist("POST /v1/topics/orders/compact", "").OK()
	p.press("Skip the gap…")
	p.sees("dialog", "missed 20 records")
	p.press("Skip the gap")
	p.reads(".halt, dialog", "")
	p.sees("[aria-label='Missing history']", "20 records removed unread")

	p.press("Rebuild…")
	p.press("Rebuild")
	p.sees("dialog [role=alert]", "no longer holds")
	p.off("Rebuild")
	p.tick("Rebuild without the records that are gone.")
	p.press("Rebuild")
	p.reads("dialog", "")
	p.sees(".toast", "Began to rebuild")
}

func TestDeadLettersAreListedRedrivenAndDeleted(t *testing.T) {
	n := withTopic(t, 1, 30)
	c := n.declare("queue/mail", `{"topics": ["orders"], "start": "earliest", "max_attempts": 1}`)
	c.reject(30, "mailbox is full")
	p := open(t, n.URL, "#/queues")
	p.sees("main .row", "has 30 dead letters")
	p.press("mail")
	p.lists(1, 25, 1)
	p.press("2")
	p.sees(".detail", "mailbox is full", `{ "n": 2 }`)
	p.off("Delete…")
	p.tick("Select 1")
	p.tick("Select 2")
	p.press("Redrive…")
	p.press("Redrive")
	p.sees(".toast", "Redrove 2 dead letters.")
	p.lists(3, 27, 1)
	c.is("RUNNING", 2)

	p.tick("Select 3")
	p.press("Next ›")
	p.lists(28, 30, 1)
	p.tick("Select this page")
	p.sees("main", "4 selected")
	p.press("Delete…")
	p.sees("dialog", "3, 28, 29, 30")
	p.press("Delete")
	p.sees(".toast", "Deleted 4 dead letters.")
	p.lists(4, 27, 1)

	p.press("Redrive all…")
	p.sees("dialog", "all 24 dead letters")
	p.press("Redrive")
	p.sees("main", "No dead letters")
	c.is("RUNNING", 26)
}
