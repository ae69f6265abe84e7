package browser

import (
	"flag"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/logd/logd"
)

var screenshot = flag.Bool("screenshot", false, "remake docs/console.png")

const badCurrency = `no exchange rate for currency "XTS"`

var shopInstances = []string{"shop-1", "shop-2", "shop-3"}

// shop is a small service: its orders, and the projection of them.
type shop struct {
	node
	revenue consumer
	placed  int
}

func newShop(n node) *shop {
	n.CreateTopic("orders", `{"partitions": 12}`)
	s := &shop{node: n, revenue: n.declare("projection/revenue", `{"topics": ["orders"], "tables": ["revenue-by-day"], "max_attempts": 1, "lease_ttl": "5m"}`)}
	s.revenue.join(shopInstances...)
	return s
}

func (s *shop) place(orders int, currency string) {
	var b strings.Builder
	for range orders {
		s.placed++
		fmt.Fprintf(&b, `{"key": "order-%d", "type": "order-placed", "tags": ["customer:%d"], "value": {"cents": %d, "currency": %q}}`+"\n",
			70000+s.placed, s.placed*37%900, 500+s.placed*7919%20000, currency)
	}
	s.Append("orders", b.String())
}

func (s *shop) work(each int) {
	for _, instance := range shopInstances {
		s.revenue.work(instance, each)
	}
}

// poison halts the projection on an order.
func (s *shop) poison() {
	s.work(10_000)
	s.place(1, "XTS")
	for _, instance := range shopInstances {
		if len(s.revenue.poll(instance, 1).Records) > 0 {
			s.revenue.fail(instance, badCurrency)
		}
	}
}

func TestEveryPageIsLegibleInLightInDarkAndOnANarrowWindow(t *testing.T) {
	n := start(t, logd.Config{}, nil)
	s := newShop(n)
	s.place(300, "EUR")
	s.poison()
	s.place(40, "EUR")
	n.CreateTopic("uploads", `{"retention": {"max_age": "7d"}}`)
	n.Append("uploads", `{"key": "`+strings.Repeat("long", 60)+`", "headers": {"content-type": "image/png"}, "value_base64": "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJ"}`)
	n.declare("route/"+strings.Repeat("warehouse", 8), `{"topics": ["orders", "uploads"], "start": "earliest"}`)
	n.declare("queue/receipts", `{"topics": ["orders"], "start": "earliest", "max_attempts": 1}`).reject(4, "smtp: 552 mailbox is full")

	p := open(t, n.URL, "")
	for _, page := range []struct{ name, address, press, shows string }{
		{"overview", "#/", "", "shop-3"},
		{"topics", "#/topics", "", "uploads"},
		{"records", "#/topics/orders?at=12", "", "Download"},
		{"bytes", "#/topics/uploads?view=live", "342", "IHDR"},
		{"keys", "#/topics/revenue-by-day?view=keys", "", "No live keys"},
		{"consumers", "#/consumers", "", "revenue"},
		{"unowned", "#/consumers/route/" + strings.Repeat("warehouse", 8), "", "No owner"},
		{"halted", "#/consumers/projection/revenue", "", "Download"},
		{"reset", "#/consumers/projection/revenue", "Reset…,Preview", "delivered again"},
		{"rebuild", "#/consumers/projection/revenue", "Cancel,Rebuild…", "built anew"},
		{"queues", "#/queues", "", "receipts"},
		{"queue", "#/queues/receipts", "2", "Download"},
		{"shortcuts", "#/queues", "Shortcuts", "Next row"},
	} {
		p.visit(page.address)
		for label := range strings.FieldsFuncSeq(page.press, func(r rune) bool { return r == ',' }) {
			p.press(label)
		}
		p.sees("body", page.shows)
		p.inspect(page.name)
	}

	// The user's choice wins over the system's, and outlives a reload.
	const background = "getComputedStyle(document.body).backgroundColor"
	dark := p.eval(background)
	p.press("Close")
	p.press("Theme: auto")
	p.do(chromedp.Reload())
	p.sees("header.top", "Theme: light")
	if p.eval(background) == dark {
		t.Errorf("both themes are %s", dark)
	}
}

// TestScreenshot takes a real minute, since that is what the chart shows.
func TestScreenshot(t *testing.T) {
	if !*screenshot {
		t.Skip("with -screenshot, this remakes docs/console.png")
	}
	n := start(t, logd.Config{}, nil)
	s := newShop(n)
	p := open(t, n.URL, "#/consumers/projection/revenue")
	p.resize(1200, 796)
	p.prefer("light")
	p.sees("main", "shop-3")
	began := time.Now()
	load := func(until time.Duration, each func()) {
		for tick := time.Tick(time.Second); time.Since(began) < until; <-tick {
			s.place(int(85+65*math.Sin(time.Since(began).Seconds()/4)), "EUR")
			each()
		}
	}
	load(45*time.Second, func() { s.work(30) })
	s.poison()
	load(59*time.Second, func() {})
	p.sees(".halt", badCurrency, "Download")
	p.save("../docs/console.png", chromedp.CaptureScreenshot())
}
