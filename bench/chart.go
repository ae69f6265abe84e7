package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
)

// bar is a workload's ratio to its peer. Its target is 0 if it has none.
type bar struct {
	label         string
	ratio, target float64
}

// readBars takes the workloads that have a peer from the lines of -json. A later
// line replaces an earlier one of its workload.
func readBars(lines io.Reader) (bars []bar, _ error) {
	for decoder, n := json.NewDecoder(lines), 1; ; n++ {
		var r result
		switch err := decoder.Decode(&r); {
		case errors.Is(err, io.EOF) && bars == nil:
			return nil, errors.New("standard input has no workload with a peer; give it what -json prints")
		case errors.Is(err, io.EOF):
			return bars, nil
		case err != nil:
			return nil, fmt.Errorf("line %d is not one that -json prints: %w", n, err)
		case r.Quick:
			return nil, fmt.Errorf("line %d is from a quick run, whose figures mean nothing", n)
		case r.Ratio == nil:
			continue
		case *r.Ratio <= 0:
			return nil, fmt.Errorf("line %d has a ratio of %g, which is not positive", n, *r.Ratio)
		}
		b := bar{label: r.Workload, ratio: *r.Ratio}
		if r.Workload == "append-json" {
			b.label += ", to the Go client"
		}
		if i := slices.IndexFunc(r.Figures, func(f figure) bool { return f.Unit == "x" && f.Value == b.ratio }); i >= 0 {
			b.target, _ = strconv.ParseFloat(strings.TrimPrefix(r.Figures[i].Target, ">= "), 64)
		}
		if i := slices.IndexFunc(bars, func(other bar) bool { return other.label == b.label }); i >= 0 {
			bars[i] = b
		} else {
			bars = append(bars, b)
		}
	}
}

// The chart has a background of its own, since a page's theme need not be the
// system's, which is all that an image can ask for.
const chartStyle = `<style>
svg{--back:#fff;--ink:#1f2328;--faint:#59636e;--grid:#d8dee4;--met:#0969da;--missed:#d4620a;font:13px system-ui,sans-serif}
@media(prefers-color-scheme:dark){svg{--back:#0d1117;--ink:#f0f6fc;--faint:#9198a1;--grid:#30363d;--met:#4493f8;--missed:#f0883e}}
text{fill:var(--ink)}.back{fill:var(--back)}.faint{fill:var(--faint)}.met{fill:var(--met)}.missed{fill:var(--missed)}
.grid{stroke:var(--grid)}.one{stroke:var(--faint);stroke-width:1.5}.target{fill:var(--ink);stroke:var(--back)}
</style>`

// printChart draws each ratio as a bar from 1, on a logarithmic scale, so that half
// as fast looks as far from level as twice as fast.
func printChart(w io.Writer, lines io.Reader) error {
	bars, err := readBars(lines)
	if err != nil {
		return err
	}
	const width, left, right, top, pitch = 850, 215, 620, 76, 30
	bottom := top + pitch*len(bars)
	low, high := -1.0, 1.0 // The powers of two at the ends.
	for _, b := range bars {
		low, high = min(low, math.Floor(math.Log2(b.ratio))), max(high, math.Ceil(math.Log2(max(b.ratio, b.target))))
	}
	x := func(ratio float64) float64 { return left + (math.Log2(ratio)-low)/(high-low)*(right-left) }

	var svg strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	mark := func(x float64, y int) {
		line(`<path class="target" d="M%.1f %dl7 7l-7 7l-7-7z"/>`, x, y-7)
	}
	const title = "logd over NATS JetStream, both syncing every write"
	line(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">`, width, bottom+52)
	line("<title>%s</title>\n%s", title, chartStyle)
	line(`<rect class="back" width="100%%" height="100%%" rx="6"/>`)
	line(`<text x="16" y="28" font-size="16" font-weight="600">%s</text>`, title)
	line(`<rect class="met" x="16" y="43" width="12" height="12"/><text x="34" y="54">target met</text>`)
	line(`<rect class="missed" x="126" y="43" width="12" height="12"/><text x="144" y="54">target missed</text>`)
	mark(264, 49)
	line(`<text x="277" y="54">target</text>`)
	for power := low; power <= high; power++ {
		class, ratio := "grid", math.Exp2(power)
		label := fmt.Sprintf("%g×", ratio)
		if power == 0 {
			class = "one"
		} else if power < 0 {
			label = fmt.Sprintf("1/%g", 1/ratio)
		}
		line(`<path class="%s" d="M%.1f %dV%d"/>`, class, x(ratio), top-4, bottom+4)
		line(`<text class="faint" x="%.1f" y="%d" text-anchor="middle">%s</text>`, x(ratio), bottom+20, label)
	}
	line(`<text class="faint" x="%.1f" y="%d" text-anchor="end">← logd is worse</text>`, x(1)-8, bottom+40)
	line(`<text class="faint" x="%.1f" y="%d">logd is better →</text>`, x(1)+8, bottom+40)
	for i, b := range bars {
		y, verdict := top+pitch*i+pitch/2, "met"
		if b.ratio < b.target {
			verdict = "missed"
		}
		line(`<text x="%d" y="%d" text-anchor="end">%s</text>`, left-14, y+4, html.EscapeString(b.label))
		line(`<rect class="%s" x="%.1f" y="%d" width="%.1f" height="18"/>`, verdict, min(x(1), x(b.ratio)), y-9, max(math.Abs(x(b.ratio)-x(1)), 1))
		line(`<text x="%d" y="%d" text-anchor="end" font-weight="600">%.2f×</text>`, right+66, y+4, b.ratio)
		if b.target > 0 {
			mark(x(b.target), y)
			line(`<text class="faint" x="%d" y="%d">target %g×, %s</text>`, right+80, y+4, b.target, verdict)
		}
	}
	line("</svg>")
	_, err = io.WriteString(w, svg.String())
	return err
}
