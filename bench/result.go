package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// result is what one workload measured.
type result struct {
	Workload string `json:"workload"`
	// Logd is the first figure, in Unit. Peer and Ratio are nil where there is no
	// peer. A Ratio above 1 means that logd is better.
	Logd  float64  `json:"logd"`
	Peer  *float64 `json:"peer"`
	Ratio *float64 `json:"ratio"`
	Unit  string   `json:"unit"`
	// UnsyncedPeer is the peer's figure when it does not sync, which is its default.
	UnsyncedPeer *float64 `json:"unsynced_peer,omitzero"`
	// Met says that every figure with a target meets it.
	Met     bool     `json:"met"`
	Quick   bool     `json:"quick,omitzero"`
	Figures []figure `json:"figures"`
}

func report(figures ...figure) result {
	missed := slices.ContainsFunc(figures, func(f figure) bool { return f.Met != nil && !*f.Met })
	return result{Logd: figures[0].Value, Unit: figures[0].Unit, Met: !missed, Figures: figures}
}

type figure struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
	Unit  string  `json:"unit"`
	// Rounds are the samples that Value stands for, if it has any.
	Rounds []float64 `json:"rounds,omitzero"`
	Target string    `json:"target,omitzero"`
	Met    *bool     `json:"met,omitzero"`
}

func single(name, unit string, value float64) figure {
	return figure{Name: name, Unit: unit, Value: value}
}

func medianOf(name, unit string, rounds []float64) figure {
	return figure{Name: name, Unit: unit, Value: median(rounds), Rounds: rounds}
}

// worstOf is for a bound, which every round must keep.
func worstOf(name, unit string, rounds []float64) figure {
	return figure{Name: name + ", worst round", Unit: unit, Value: slices.Max(rounds), Rounds: rounds}
}

func ratioOf(name string, a, b figure) figure { return single(name, "x", a.Value/b.Value) }

func (f figure) under(limit float64) figure   { return f.judge("<", limit, f.Value < limit) }
func (f figure) atMost(limit float64) figure  { return f.judge("<=", limit, f.Value <= limit) }
func (f figure) atLeast(limit float64) figure { return f.judge(">=", limit, f.Value >= limit) }

func (f figure) judge(relation string, limit float64, met bool) figure {
	f.Target, f.Met = fmt.Sprintf("%s %g", relation, limit), &met
	return f
}

// quantile returns the smallest sample that at least the share q of them do not exceed.
func quantile(samples []float64, q float64) float64 {
	return slices.Sorted(slices.Values(samples))[max(int(math.Ceil(q*float64(len(samples))))-1, 0)]
}

func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func mebibytes(n int64) float64 { return float64(n) / (1 << 20) }

func printJSON(w io.Writer, r result) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(r)
}

// The columns are fixed, so that each workload can be shown when it is done.
func printRow(w io.Writer, cells ...any) error {
	_, err := fmt.Fprintln(w, strings.TrimRight(fmt.Sprintf("%-19s%-56s%8s %-10s%-18s%-9s%s", cells...), " "))
	return err
}

func printHeading(w io.Writer) {
	_ = printRow(w, "WORKLOAD", "FIGURE", "VALUE", "", "SPREAD", "TARGET", "") // The first row will fail too.
}

func printRows(w io.Writer, r result) error {
	name := r.Workload
	for _, f := range r.Figures {
		var spread, verdict string
		if len(f.Rounds) > 1 {
			spread = number(slices.Min(f.Rounds)) + " to " + number(slices.Max(f.Rounds))
		}
		if f.Met != nil {
			verdict = map[bool]string{true: "met", false: "MISSED"}[*f.Met]
		}
		if err := printRow(w, name, f.Name, number(f.Value), f.Unit, spread, f.Target, verdict); err != nil {
			return err
		}
		name = ""
	}
	return nil
}

func number(v float64) string {
	if v >= 100 || v == math.Trunc(v) {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(v, 'f', 2, 64)
}
