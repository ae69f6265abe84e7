package main

import (
	"bytes"
	"encoding/xml"
	"io"
	"math"
	"strings"
	"testing"
)

func TestTheChartDrawsEachRatioFromOneWithItsVerdict(t *testing.T) {
	var lines, svg bytes.Buffer
	for _, run := range []struct {
		name          string
		ratio, target float64
	}{{"fast", 9, 2}, {"a <slow> one", 0.5, 1}, {"fast", 4, 2}} {
		ratio := single("logd over the peer", "x", run.ratio).atLeast(run.target)
		r := report(single("logd", "records/s", 1), ratio).withPeer(single("peer", "records/s", 1), ratio)
		r.Workload = run.name
		_ = printJSON(&lines, r)
	}
	_ = printJSON(&lines, report(single("one with no peer", "ms", 1)))
	var chart struct {
		Texts []string `xml:"text"`
		Rects []struct {
			Class string  `xml:"class,attr"`
			X     float64 `xml:"x,attr"`
			Width string  `xml:"width,attr"`
		} `xml:"rect"`
	}
	if err := printChart(&svg, &lines); err != nil {
		t.Fatal(err)
	}
	if err := xml.Unmarshal(svg.Bytes(), &chart); err != nil || len(chart.Rects) != 5 { // With the background and the key.
		t.Fatalf("%v in\n%s", err, &svg)
	}
	// The scale runs from a half to four, so each doubling is a third of its 405.
	fast, slow := chart.Rects[3], chart.Rects[4]
	if fast.Class != "met" || fast.Width != "270.0" || slow.Class != "missed" || slow.Width != "135.0" || math.Abs(slow.X+135-fast.X) > 0.1 ||
		!strings.HasSuffix(strings.Join(chart.Texts, "|"), "fast|4.00×|target 2×, met|a <slow> one|0.50×|target 1×, missed") {
		t.Fatalf("drew\n%s", &svg)
	}
}

func TestTheChartRefusesWhatIsNoResult(t *testing.T) {
	for lines, want := range map[string]string{
		"":                         "no workload with a peer",
		"{}\nWORKLOAD":             "line 2",
		`{"ratio":2,"quick":true}`: "quick run",
		`{"ratio":0}`:              "not positive",
	} {
		if err := printChart(io.Discard, strings.NewReader(lines)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", lines, err, want)
		}
	}
}
