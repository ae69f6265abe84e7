package browser

import (
	"testing"

	"github.com/chromedp/chromedp/kb"
)

const focused = "document.activeElement.ariaLabel ?? document.activeElement.textContent"

// tabTo presses Tab until a control has the focus.
func (p *tab) tabTo(label string) {
	p.t.Helper()
	p.until(control(label)+" !== undefined", "true")
	for range 50 {
		if p.keys(kb.Tab); p.eval(focused) == label {
			return
		}
	}
	p.t.Fatalf("Tab never reaches %q", label)
}

func TestTheKeyboardReachesEverythingAndRefreshesLeaveItAlone(t *testing.T) {
	n := withTopic(t, 2, 10)
	n.declare("group/billing", `{"topics": ["orders"]}`)
	c := n.declare("group/shipping", `{"topics": ["orders"]}`)
	p := open(t, n.URL, "")
	p.sees("main", "Members")
	p.keys("?")
	p.sees("dialog", "Next row")
	p.keys(kb.Escape + "gc")
	p.reads("a.name", "billing shipping")
	p.keys("jjk")
	p.until(focused, "billing")

	// The filter keeps its text, its caret and the focus while rows come and change.
	p.keys("/sig" + kb.ArrowLeft + kb.ArrowLeft)
	p.sees("main", "No name matches")
	n.declare("group/signups", `{"topics": ["orders"]}`)
	p.reads("a.name", "signups")
	p.keys("hipp" + kb.ArrowRight + "n")
	p.until("document.activeElement.value", "shipping")
	p.tabTo("shipping")
	p.keys(kb.Enter)
	p.tabTo("Pause")
	p.keys(" ")
	p.sees("header.page", "Paused")
	p.until(focused, "Resume")
	c.wantState("PAUSED", 10)

	// A selection stays, even on the very figure that changes.
	p.eval(`(text => getSelection().setBaseAndExtent(text, 0, text, text.length))(document.querySelector('.stats dd').firstChild)`)
	n.orders(11, 120)
	p.until("getSelection()", "120")
	p.until(focused, "Resume")
}
