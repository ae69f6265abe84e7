package browser

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/logd/logd"
)

func TestATimeLeadsToTheFirstRecordsOfThatTime(t *testing.T) {
	n := withTopic(t, 4, 5000)
	first := n.Page("orders", "limit=1").Records[0].Time.UTC()
	p := open(t, n.URL, "#/topics/orders")
	for _, layout := range []string{time.DateOnly, "2006-01-02 15:04", time.RFC3339Nano} {
		p.press("Newest")
		p.lists(5000, 4951, -1)
		p.fill("Go to", first.Format(layout)+kb.Enter)
		p.lists(50, 1, -1)
		p.awaitDisabled("Older ›")
		p.press("‹ Newer")
		p.lists(100, 51, -1)
	}
	p.fill("Go to", "2200-01-01"+kb.Enter)
	p.sees("main", "No record is from 2200-01-01 00:00:00.000 UTC or later")
	p.press("Older ›")
	p.lists(5000, 4951, -1)

	for typed, complaint := range map[string]string{
		"2026-02-30": "“2026-02-30” is not a day in the calendar", "2026-02-28 25:00": "is not a time of day",
		"1969-01-01": "before 1970", "noon": "neither a position nor a time",
	} {
		p.fill("Go to", typed+kb.Enter)
		p.sees("[role=alert]", complaint)
	}
}

func TestEventTimeCanBeSearched(t *testing.T) {
	n := start(t, logd.Config{}, nil)
	n.CreateTopic("trips", "")
	var trips strings.Builder
	for i := range 120 {
		fmt.Fprintf(&trips, `{"key": "k%d", "event_time": %q, "value": 1}`+"\n", i, time.Date(2019, 3, 1, i, 0, 0, 0, time.UTC).Format(time.RFC3339))
	}
	n.Append("trips", trips.String())
	p := open(t, n.URL, "#/topics/trips")
	p.fill("Clock", kb.ArrowDown)
	p.fill("Go to", "2019-03-02"+kb.Enter)
	p.lists(74, 25, -1)
	p.sees(".row:last-child", "2019-03-02 00:00:00.000")
	p.inspect("event-time")
	p.press("Older ›")
	p.lists(24, 1, -1)
	p.sees(".row:first-child", "2019-03-01 23:00:00.000")
}

func TestPagingHasNoGapAndNoRepeatWhereAScreenIsEmpty(t *testing.T) {
	n := withTopic(t, 1, 100)
	p := open(t, n.URL, "#/topics/orders?before=1")
	p.sees("main", "Nothing in this stretch")
	p.press("‹ Newer")
	p.lists(50, 1, -1)
	p.press("‹ Newer")
	p.lists(100, 51, -1)
	p.awaitDisabled("‹ Newer")
	p.visit("#/topics/orders?after=100")
	p.sees("main", "Nothing in this stretch")
	p.press("Older ›")
	p.lists(100, 51, -1)
	p.awaitDisabled("‹ Newer")
}

func TestPagingCrossesTheJumpOfARestore(t *testing.T) {
	dir := restore(t, withTopic(t, 2, 50).Insist("GET /v1/backup", ""))
	n := serve(t, logd.Config{Dir: dir}, nil)
	tail := open(t, n.URL, "#/topics/orders?view=live")
	tail.lists(50, 1, -1)
	n.orders(51, 100)
	head := int(n.Head())
	tail.sees(".pager", "Following")
	tail.until("document.querySelectorAll('.opener').length", "100")

	p := open(t, n.URL, "#/topics/orders")
	p.lists(head, head-49, -1)
	p.press(fmt.Sprint(head))
	p.inspect("restored")
	p.press("Older ›")
	p.lists(50, 1, -1)
	p.press("‹ Newer")
	p.lists(head, head-49, -1)
	p.awaitDisabled("‹ Newer")
}

func TestATopicsPageFollowsItAndItsAddressShowsTheSameRows(t *testing.T) {
	n := start(t, logd.Config{}, nil)
	n.CreateTopic("orders", "")
	p, tail := open(t, n.URL, "#/topics/orders", "status of 404"), open(t, n.URL, "#/topics/orders?view=live", "status of 404", "status of 410")
	p.sees("main", "This topic holds no records")
	n.orders(1, 5000)
	p.sees(".stats", "Records 5,000")
	p.lists(5000, 4951, -1)
	tail.lists(5000, 4801, -1)

	// A record that is being read stays where it is, for whoever has the address.
	p.press("4990")
	n.orders(5001, 5010)
	p.sees(".stats", "Records 5,010")
	p.focus("‹ Newer")
	p.lists(5000, 4951, -1)
	p.reads(".detail pre", `{ "n": 4990 }`)
	open(t, n.URL, p.eval("location.hash"), "status of 404").lists(5000, 4951, -1)
	p.press("Newest")
	p.lists(5010, 4961, -1)
	tail.lists(5010, 4811, -1)
	tail.press("Hold")

	n.Insist("DELETE /v1/topics/orders", "").OK()
	n.CreateTopic("orders", "")
	n.orders(5011, 5012)
	head := int(n.Head())
	p.lists(head, head-1, -1)
	tail.lists(head, head-1, -1)
}
