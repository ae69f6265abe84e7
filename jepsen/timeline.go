package main

import (
	"errors"
	"fmt"
	"html/template"
	"maps"
	"os"
	"slices"
	"strings"
	"time"
)

const (
	pixelsPerSecond = 200
	// maxTimelineOps keeps the page light. Beyond it, successes are shown only near
	// the first anomaly.
	maxTimelineOps = 20_000
	nearAnomaly    = 10 * time.Second
)

type timelineBar struct {
	Left, Width int
	Class       string
	Label, Tip  string
}

type timelineLane struct {
	Name string
	Bars []timelineBar
}

var timelinePage = template.Must(template.New("").Parse(`<!doctype html>
<meta charset="utf-8"><title>logd fault test</title>
<style>
body { font: 13px sans-serif }
.lane { position: relative; height: 18px; width: {{.Width}}px; border-top: 1px solid #ddd }
.lane b { position: sticky; left: 0; z-index: 1; display: inline-block; width: 200px; background: #fffc }
.lane i { position: absolute; top: 2px; height: 14px; margin-left: 200px; overflow: hidden; font: 11px sans-serif }
.ok { background: #8c8 } .failed { background: #bbb } .unknown { background: #fb4 } .anomaly { background: #e00 }
</style>
<p><code>{{.Plan}}</code>
<p><span class="ok">ok</span> <span class="failed">failed</span> <span class="unknown">unknown</span>. Point at a bar for its operation.
<ul>{{range .Problems}}<li>{{.}}{{end}}</ul>
{{range .Lanes}}<div class="lane"><b>{{.Name}}</b>{{range .Bars}}<i class="{{.Class}}" style="left:{{.Left}}px;width:{{.Width}}px" title="{{.Tip}}">{{.Label}}</i>{{end}}</div>
{{end}}`))

// writeTimeline draws a lane for each kind of fault and each process.
func writeTimeline(path string, p plan, h history, v verdict) error {
	pixels := func(d time.Duration) int { return int(d.Seconds() * pixelsPerSecond) }
	bars, width := map[string][]timelineBar{}, 0
	var focus time.Duration
	for _, a := range slices.Backward(v.Anomalies) {
		focus = a.At
		bars["  anomalies"] = append(bars["  anomalies"], timelineBar{pixels(a.At), 4, "anomaly", "", a.String()})
	}
	for _, o := range h {
		lane, label := o.Process, ""
		if strings.HasPrefix(o.Kind, faultPrefix) {
			lane, label = " "+o.Kind, string(o.Value)
		} else if len(h) > maxTimelineOps && o.Outcome == ok && (o.Call-focus).Abs() > nearAnomaly {
			continue
		}
		tip := fmt.Sprintf("%v to %v %s %s %.200s %s", o.Call, o.Return, o.Kind, o.Node, o.Value, o.Error)
		bars[lane] = append(bars[lane], timelineBar{pixels(o.Call), max(2, pixels(o.Return-o.Call)), string(o.Outcome), label, tip})
		width = max(width, pixels(o.Return)+300)
	}
	var lanes []timelineLane
	for _, name := range slices.Sorted(maps.Keys(bars)) {
		lanes = append(lanes, timelineLane{name, bars[name]})
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(timelinePage.Execute(file, map[string]any{"Plan": p.String(), "Problems": v.problems(), "Lanes": lanes, "Width": width}), file.Close())
}
