package browser

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/logd/logd"
	"github.com/logd/logd/internal/testkit"
)

// lists waits until the table has exactly the positions from first to last, in steps.
func (p *tab) lists(first, last, step int) {
	p.t.Helper()
	var want []string
	for i := first; i != last+step; i += step {
		want = append(want, fmt.Sprint(i))
	}
	p.reads("div[aria-busy=true], .opener", strings.Join(want, " "))
}

func TestTheRecordBrowserPagesBothWaysAndSearches(t *testing.T) {
	n := withTopic(t, 4, 130)
	p := open(t, n.URL, "#/topics", "status of 400", "status of 410")
	p.sees("main .row", "orders Every event 4 130")
	p.press("orders")
	p.lists(130, 81, -1)
	p.awaitDisabled("‹ Newer")
	p.press("Older ›")
	p.lists(80, 31, -1)
	p.keys(kb.Enter) // The button has kept the focus.
	p.lists(30, 1, -1)
	p.awaitDisabled("Older ›")
	p.press("‹ Newer")
	p.lists(80, 31, -1)
	p.eval("history.back()")
	p.lists(30, 1, -1)
	p.press("Newest")
	p.lists(130, 81, -1)
	p.press("Oldest")
	p.lists(50, 1, -1)
	p.press("‹ Newer")
	p.lists(100, 51, -1)
	p.press("‹ Newer")
	p.lists(130, 101, -1)
	p.awaitDisabled("‹ Newer")
	p.press("Older ›")
	p.lists(100, 51, -1)

	p.fill("Key", "k7"+kb.Enter)
	p.lists(127, 7, -10)
	p.do(chromedp.Reload())
	p.lists(127, 7, -10)
	p.fill("Type", "t0"+kb.Enter)
	p.sees("main", "No record matches")
	p.press("Clear")
	p.lists(130, 81, -1)

	p.fill("Go to", "60"+kb.Enter)
	p.lists(60, 11, -1)
	p.reads(".detail pre", `{ "n": 60 }`)
	p.fill("Go to", "999"+kb.Enter)
	p.sees("[role=alert]", "999")
	p.fill("Go to", "60"+kb.Enter)
	p.lists(60, 11, -1)

	n.CreateTopic("orders", `{"retention": {"max_bytes": 1}}`)
	n.Insist("POST /v1/topics/orders/compact", "").OK()
	p.sees("[role=alert]", "no longer holds")
	p.press("Show the newest records")
	p.sees("main", "This topic holds no records")
}

func TestRecordsAreShownAsTextAndExactly(t *testing.T) {
	n := start(t, logd.Config{}, nil)
	n.CreateTopic("t", `{"kind": "read-model"}`)
	const markup = `<img src=x onerror=alert(1)>&amp;`
	encoded := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	cases := []struct{ record, row, detail string }{
		{`"value": {"b":18446744073709551617,"2":1.10,"1":1e400,"b":-0,"value":[{},[]]}`, "18446744073709551617",
			`{ "b": 18446744073709551617, "2": 1.10, "1": 1e400, "b": -0, "value": [ {}, [] ] }`},
		{fillIn(`"type": §, "tags": [§], "headers": {"value": §}, "value": "`+markup+`"`, markup, markup, markup), markup, "value: " + markup},
		{`"value": "a \"value\": \\"`, `"a \"value\": \\"`, `"a \"value\": \\"`},
		{`"value": null`, "null", "JSON · 4 B"},
		{`"value": "x` + "\u202e" + `y"`, `x\u202ey`, `x\u202ey`},
		{`"value_base64": "` + encoded("\x00\xffAB") + `"`, "4 B 00 ff 41 42", "0000 00 ff 41 42 ..AB"},
		{`"value_base64": "` + encoded("<b>café</b>") + `"`, "<b>café</b>", "shown as text"},
		{`"value_base64": ""`, "empty", "no bytes"},
		{`"tombstone": true`, "tombstone", "deletes its key"},
		{`"value": ` + strings.Repeat("[", 900) + strings.Repeat("]", 900), "[[[", "[ [ ["},
		{`"value": "` + strings.Repeat(`\n`, 500_000) + `"`, `\n\n`, "977 KiB · only the start is shown"},
	}
	for i, c := range cases {
		n.Append("t", fmt.Sprintf(`{"key": "a/b?c#%d &%%", %s}`, i, c.record))
	}
	p := open(t, n.URL, "#/topics/t")
	for i, c := range cases {
		p.press(fmt.Sprint(i + 1))
		p.sees(".row.open", c.row)
		p.sees(".detail", c.detail)
		p.until(`document.querySelectorAll('main img, main b').length`, "0")
		p.keys(kb.Enter)
	}

	saved := t.TempDir()
	_, err := chromedp.CallBrowser(p.ctx, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: saved})
	p.check(err)
	p.press("6")
	p.press("Download")
	testkit.Eventually(t, "the download has the value's bytes", func() bool {
		got, _ := os.ReadFile(filepath.Join(saved, "t-6.bin"))
		return string(got) == "\x00\xffAB"
	})

	p.press("1")
	p.press("a/b?c#0 &%")
	p.lists(1, 1, -1)
}

func TestAReadModelListsItsKeys(t *testing.T) {
	n := start(t, logd.Config{}, nil)
	n.CreateTopic("t", `{"kind": "read-model"}`)
	var records strings.Builder
	for i := 1; i <= 120; i++ {
		fmt.Fprintf(&records, `{"key": "k%03d", "value": 1}`+"\n", i)
	}
	n.Append("t", records.String()+`{"key": "k120", "tombstone": true}`)
	p := open(t, n.URL, "#/topics/t")
	p.press("Current keys")
	p.lists(1, 50, 1)
	p.press("Next ›")
	p.lists(51, 100, 1)
	p.press("Next ›")
	p.lists(101, 119, 1)
	p.press("‹ Previous")
	p.lists(51, 100, 1)
	p.fill("Key begins with", "k02"+kb.Enter)
	p.lists(20, 29, 1)
}

func TestTheLiveTailIsBoundedAndHoldsStillForAReader(t *testing.T) {
	n := withTopic(t, 4, 3)
	p := open(t, n.URL, "#/topics/orders?view=live")
	p.lists(3, 1, -1)
	n.orders(4, 5)
	p.lists(5, 1, -1)
	n.orders(6, 5000)
	p.lists(5000, 4801, -1)
	n.orders(5001, 5010)
	p.lists(5010, 4811, -1)

	p.do(chromedp.Click(".opener"))
	n.orders(5011, 5300)
	p.sees(".pager", "Held", "newer records have come")
	p.lists(5010, 4811, -1)
	p.reads(".detail pre", `{ "n": 5010 }`)
	p.press("Follow")
	p.lists(5300, 5101, -1)

	p.fill("Key", "rare"+kb.Enter)
	p.sees("main", "Waiting for records")
	n.orders(5301, 5310)
	n.Append("orders", `{"key": "rare", "value": 1}`)
	p.lists(5311, 5311, -1)
}

func TestBinaryKeysAndHeadersAreShownAndSearched(t *testing.T) {
	n := start(t, logd.Config{}, nil)
	n.CreateTopic("t", `{"kind": "read-model"}`)
	records := `{"key_base64": "", "value": 1, "header_list": [{"name": "<b>", "value": "<i>x"}, {"name": "<b>", "value": null}, {"name": "n", "value_base64": "/wA="}]}`
	for i := range 60 {
		records += fmt.Sprintf(`{"key_base64": %q, "value": 1}`, base64.StdEncoding.EncodeToString([]byte{0xfb, byte(i)}))
	}
	n.Append("t", records)
	p := open(t, n.URL, "#/topics/t?view=keys")
	p.lists(1, 50, 1)
	p.sees(".records", "bytes fb 00")
	p.press("Next ›")
	p.lists(51, 61, 1)
	p.press("‹ Previous")
	p.lists(1, 50, 1)
	p.do(chromedp.Click(".opener"))
	p.sees(".detail", "<b>: <i>x", "<b>: null", "n: bytes ff 00")
	p.do(chromedp.Click(".detail a .badge"))
	p.lists(1, 1, 1)
}
