package browser

import (
	"testing"
)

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
	p.awaitDisabled("Delete…")
	p.tick("Select 1")
	p.tick("Select 2")
	p.press("Redrive…")
	p.press("Redrive")
	p.sees(".toast", "Redrove 2 dead letters.")
	p.lists(3, 27, 1)
	c.wantState("RUNNING", 2)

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
	c.wantState("RUNNING", 26)
}

func TestRedrivingAllTakesOnlyWhatWasShown(t *testing.T) {
	n := withTopic(t, 1, 35)
	c := n.declare("queue/mail", `{"topics": ["orders"], "start": "earliest", "max_attempts": 1}`)
	c.reject(29, "mailbox is full")
	p := open(t, n.URL, "#/queues/mail")
	p.press("Redrive all…")
	c.reject(6, "no such user")
	p.sees(".stats", "Dead letters 35")
	p.sees("dialog", "Redrive all 29 dead letters?")
	p.press("Redrive")
	p.sees(".toast", "Redrove 29 dead letters.")
	p.lists(30, 35, 1)
}

func TestTheOverviewNamesAQueueWithoutAWorkerAndAPauseBesideDeadLetters(t *testing.T) {
	n := withTopic(t, 1, 2)
	c := n.declare("queue/mail", `{"topics": ["orders"], "start": "earliest", "max_attempts": 1}`)
	c.reject(2, "mailbox is full")
	c.post("pause", "")
	p := open(t, n.URL, "")
	p.sees(".verdict", "queue/mail is paused", "queue/mail has 2 dead letters")

	c.post("resume", "")
	c.post("redrive", "")
	p.sees(".verdict", "queue/mail has 2 records pending, and no worker takes them")
	c.post("ack", fillIn(`{"receipts": §}`, c.take(2)))
	p.sees(".verdict", "All is well")
	n.orders(3, 3)
	p.sees(".verdict", "queue/mail has 1 record pending, and no worker")
	p.inspect("no-worker")
	p.press("queue/mail")
	p.sees("main", "Jobs are ready, and no worker takes them.")
}
