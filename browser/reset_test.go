package browser

import (
	"testing"

	"github.com/chromedp/chromedp/kb"
)

func TestAResetIsPreviewedBeforeItIsMade(t *testing.T) {
	n := withTopic(t, 1, 20)
	c := n.declare("projection/totals", `{"topics": ["orders"]}`)
	c.work("a", 15)
	p := open(t, n.URL, "#/consumers/projection/totals")
	p.press("Reset…")
	p.awaitDisabled("Reset")
	p.press("Preview")
	p.sees("dialog", "15 records would be delivered again", "15 → 0")
	c.wantState("RUNNING", 5)

	p.fill("Move to", kb.ArrowDown+kb.ArrowDown)
	p.fill("First position to deliver", "11")
	p.sees("dialog", "Preview shows what would change")
	p.awaitDisabled("Reset")
	p.keys(kb.Enter)
	p.sees("dialog", "5 records would be delivered again")
	p.awaitDisabled("Reset")
	p.tick("Apply those records twice. A rebuild would not.")
	p.press("Reset")
	p.sees(".toast", "Reset projection/totals.")
	c.wantState("RUNNING", 10)

	p.press("Reset…")
	p.fill("Move to", kb.ArrowDown)
	p.press("Preview")
	p.sees("dialog", "10 records would be passed over")
	n.orders(21, 120) // The reset is held to what was shown.
	p.press("Reset")
	p.sees(".stats", "Pending 100", "Undelivered 10")
	p.sees("main", "Resets have passed over 10 records.")
	c.wantState("RUNNING", 100)
}

func TestAResetThatWouldNowRepeatMoreIsPreviewedAgain(t *testing.T) {
	n := withTopic(t, 1, 20)
	c := n.declare("group/g", `{"topics": ["orders"], "types": ["t0"]}`)
	c.work("a", 3)
	p := open(t, n.URL, "#/consumers/group/g", "status of 409")
	p.press("Reset…")
	p.press("Preview")
	p.sees("dialog", "3 records would be delivered again")
	c.work("a", 100)
	p.press("Reset")
	p.sees("dialog", "10 records would be delivered again")
	c.wantState("RUNNING", 0)
	p.inspect("reset-again")
	p.press("Reset")
	p.sees(".toast", "Reset group/g.")
}

func TestAQueuesResetCountsWhatItDropsAndWhatItRepeats(t *testing.T) {
	n := withTopic(t, 1, 6)
	c := n.declare("queue/mail", `{"topics": ["orders"], "start": "earliest"}`)
	jobs := c.take(6)
	c.post("nack", fillIn(`{"receipts": §, "delay": "1h"}`, jobs[:2]))
	c.post("ack", fillIn(`{"receipts": §}`, jobs[2:]))
	p := open(t, n.URL, "#/queues/mail")
	p.press("Reset…")
	p.fill("Move to", kb.ArrowDown+kb.ArrowDown)
	p.fill("First position to deliver", "3"+kb.Enter)
	p.sees("dialog", "4 records would be delivered again, and 2 records would be passed over. That drops 2 jobs")
	p.press("Reset")
	p.sees("main", "Resets have passed over 2 records.")
	c.wantState("RUNNING", 4)
}

func TestARebuildShowsItsProgressAndItsEndAndNoResetCutsItShort(t *testing.T) {
	n := withTopic(t, 1, 20)
	c := n.declare("projection/totals", `{"topics": ["orders"], "tables": ["sums"]}`)
	c.work("a", 20)
	c.post("rebuild", "")
	c.work("a", 5)
	p := open(t, n.URL, "#/consumers/projection/totals", "status of 409")
	p.press("Pause")
	p.sees("[aria-label='Rebuild under way']", "5 of 20 records replayed. It is paused.", "readers see the old sums")
	p.inspect("rebuilding")
	p.press("Reset…")
	p.fill("Move to", kb.ArrowDown)
	p.press("Preview")
	p.sees("dialog [role=alert]", "rebuil")
	p.awaitDisabled("Reset")
	p.visit("#/")
	p.sees(".verdict", "is paused", "has an unfinished rebuild")

	p.press("projection/totals")
	p.press("Resume")
	p.sees("header.page", "Rebuilding")
	c.work("a", 20)
	p.sees("header.page", "Running", "Its rebuild ended at")
	p.reads("[aria-label='Rebuild under way']", "")
}

func TestARebuildInPlaceIsNamedWhileReadersSeeItsGaps(t *testing.T) {
	n := withTopic(t, 1, 3)
	c := n.declare("projection/totals", `{"topics": ["orders"], "reset_hook": true}`)
	c.post("rebuild", "")
	p := open(t, n.URL, "")
	p.sees(".verdict", "is being rebuilt in place")
	p.press("projection/totals")
	p.sees("[aria-label='Rebuild under way']", "Readers see incomplete read models")
}

func TestARolledBackBinaryIsNamedWithTheCommand(t *testing.T) {
	n := withTopic(t, 1, 3)
	c := n.declare("projection/totals", `{"topics": ["orders"], "version": 2}`)
	n.Do("POST "+c.path+"/poll", `{"instance": "old", "version": 1}`)
	p := open(t, n.URL, "")
	p.sees(".verdict", "has only instances of version 1, and none of version 2")
	p.press("projection/totals")
	p.sees("main", "logd consumer rebuild projection/totals --to-version 1")
	p.inspect("superseded")
}

func TestARebuildIsPreviewedAndAGapMustBeAccepted(t *testing.T) {
	n := withTopic(t, 1, 20)
	c := n.declare("projection/totals", `{"topics": ["orders"], "tables": ["sums"]}`)
	c.work("a", 20)
	p := open(t, n.URL, "#/consumers/projection/totals", "status of 410")
	p.press("Rebuild…")
	p.sees("dialog", "replay 20 records", "sums will be built anew")
	c.wantState("RUNNING", 0)
	p.press("Rebuild")
	p.sees("header.page", "Rebuilding")
	c.wantState("REBUILDING", 20)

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
	p.awaitDisabled("Rebuild")
	p.tick("Rebuild without the records that are gone.")
	p.press("Rebuild")
	p.reads("dialog", "")
	p.sees(".toast", "Began to rebuild")
}
