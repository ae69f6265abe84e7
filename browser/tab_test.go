package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/logd/logd/internal/testkit"
)

// patience bounds each wait, so that a page which never gets there fails with what it shows.
const patience = time.Minute

// tab is one page of the browser. Its test fails if the page logs an error or a
// warning, breaks its policy, or asks for anything that is not under base.
type tab struct {
	t    *testing.T
	ctx  context.Context
	base string

	mu sync.Mutex
	// expected are parts of the messages about failed requests that the test provokes.
	expected []string
	faults   []string
	requests []string
}

// newTab returns a blank tab for the node at base.
func newTab(t *testing.T, base string, expected ...string) *tab {
	t.Helper()
	p := &tab{t: t, base: base, expected: expected}
	ctx, closeTab := chromedp.NewContext(needChromium(t), chromedp.WithListener(p.observe))
	p.ctx = ctx
	t.Cleanup(func() {
		closeTab()
		p.mu.Lock()
		defer p.mu.Unlock()
		for _, fault := range slices.Compact(p.faults) {
			t.Error(fault)
		}
	})
	p.check(chromedp.Do(ctx))
	_, err := chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	p.check(err)
	p.resize(1280, 800)
	return p
}

// open returns a tab that shows the console at an address such as "#/topics".
func open(t *testing.T, base, address string, expected ...string) *tab {
	t.Helper()
	p := newTab(t, base, expected...)
	p.do(chromedp.Navigate(base + "/ui/" + address))
	return p
}

func (p *tab) observe(event any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		p.faults = append(p.faults, "uncaught: "+(&chromedp.ExceptionError{ExceptionDetails: e.ExceptionDetails}).Error())
	case *runtime.EventConsoleAPICalled:
		p.faults = append(p.faults, fmt.Sprintf("the page called console.%s", e.Type))
	case *log.EventEntryAdded: // Breaches of the policy come this way.
		provoked := slices.ContainsFunc(p.expected, func(part string) bool { return strings.Contains(e.Entry.Text, part) })
		if !provoked && (e.Entry.Level == log.EntryLevelError || e.Entry.Level == log.EntryLevelWarning) {
			p.faults = append(p.faults, fmt.Sprintf("the browser logged: %s (%s)", e.Entry.Text, e.Entry.URL))
		}
	case *network.EventRequestWillBeSent:
		p.requests = append(p.requests, e.Request.URL)
		if !strings.HasPrefix(e.Request.URL+"/", p.base+"/") {
			p.faults = append(p.faults, "an outside request: "+e.Request.URL)
		}
	}
}

// countRequests counts the requests so far whose URL holds a text.
func (p *tab) countRequests(part string) (n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, url := range p.requests {
		if strings.Contains(url, part) {
			n++
		}
	}
	return n
}

func (p *tab) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func run[T any](p *tab, action chromedp.Action[T]) T {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	p.check(err)
	return result
}

func (p *tab) do(action chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	run(p, action)
}

// fillIn puts values, as JSON, in the places of the "§" signs in JavaScript or JSON.
func fillIn(text string, values ...any) string {
	parts := strings.Split(text, "§")
	for i, value := range values {
		encoded, _ := json.Marshal(value)
		parts[i] += string(encoded)
	}
	return strings.Join(parts, "")
}

// eval returns an expression's value as text.
func (p *tab) eval(expression string) string {
	p.t.Helper()
	return run(p, chromedp.Evaluate[string]("(async () => String(await ("+expression+")))()", chromedp.EvalAwaitPromise))
}

// until waits for an expression to have a value.
func (p *tab) until(expression, want string) {
	p.t.Helper()
	var got string
	if !testkit.Poll(func() bool { got = p.eval(expression); return got == want }) {
		p.t.Fatalf("%s\nis %.500q, and not %.500q. The page shows:\n%.3000s", expression, got, want, p.eval("document.body.innerText"))
	}
}

// textOf is an expression for the visible text of whatever matches, with single spaces.
func textOf(selector string) string {
	return fillIn(`[...document.querySelectorAll(§)].map(e => e.innerText).join(' ').replace(/\s+/g, ' ').trim()`, selector)
}

// sees waits until the elements that match show each of the texts.
func (p *tab) sees(selector string, texts ...string) {
	p.t.Helper()
	p.until(fillIn(`§.filter(text => !`, texts)+textOf(selector)+`.includes(text)).join(' | ')`, "")
}

// reads waits until the elements that match show this text and no other.
func (p *tab) reads(selector, text string) {
	p.t.Helper()
	p.until(textOf(selector), text)
}

// control is an expression for the button, link or field with a label. An open dialog hides the rest.
func control(label string) string {
	return fillIn(`[...(document.querySelector('dialog[open]') ?? document).querySelectorAll('button, a, input, select')].find(e =>
		(e.ariaLabel ?? (e.labels?.[0]?.querySelector('span') ?? e.labels?.[0] ?? e).textContent) === §)`, label)
}

func (p *tab) focus(label string) {
	p.t.Helper()
	p.until(`(e => e && e.ariaDisabled !== 'true' && (e.focus(), e === document.activeElement))(`+control(label)+`)`, "true")
}

// awaitDisabled waits until a button cannot be used.
func (p *tab) awaitDisabled(label string) {
	p.t.Helper()
	p.until(control(label)+"?.ariaDisabled", "true")
}

// keys sends each key's text with its press, as a keyboard does. [chromedp.KeyEvent]
// sends it apart, and so types what the page has prevented.
func (p *tab) keys(keys string) {
	p.t.Helper()
	for _, key := range keys {
		events := kb.Encode(key)
		down, up := events[0], events[len(events)-1]
		down.Text = events[1].Text
		for _, event := range []*input.DispatchKeyEventParams{down, up} {
			_, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, *event)
			p.check(err)
		}
	}
}

// press uses a button or a link by keyboard.
func (p *tab) press(label string) {
	p.t.Helper()
	p.focus(label)
	p.keys(kb.Enter)
}

// tick toggles a checkbox.
func (p *tab) tick(label string) {
	p.t.Helper()
	p.focus(label)
	p.keys(" ")
}

// fill types over what a field holds.
func (p *tab) fill(label, keys string) {
	p.t.Helper()
	p.focus(label)
	p.eval("document.activeElement.select?.()")
	p.keys(keys)
}

// visit follows a link to an address of the console.
func (p *tab) visit(address string) {
	p.t.Helper()
	p.eval(fillIn(`location.hash === § || new Promise(done => {
		addEventListener('hashchange', done, {once: true});
		location.hash = §;
	})`, address, address))
}

func (p *tab) resize(width, height int64) {
	p.t.Helper()
	p.do(chromedp.EmulateViewport(width, height))
}

// prefer sets the system's colours to "light" or "dark".
func (p *tab) prefer(scheme string) {
	p.t.Helper()
	_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	p.check(err)
}
