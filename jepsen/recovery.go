package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// slowRecovery is the time above which a recovery is explained, and its run's logs are kept.
	slowRecovery = 5 * time.Second
	// shownStages is how many of a slow recovery's stages are printed. The verdict's file has all.
	shownStages = 5
)

// A recovery runs from when the suite begins to undo a round of faults, until every node
// has taken a write and served a read.
type recovery struct {
	// After names the faults.
	After string        `json:"after"`
	At    time.Duration `json:"at"`
	Took  time.Duration `json:"took"`
	// Finished is false if the next fault came first, or the run gave up.
	Finished bool    `json:"finished"`
	Stages   []stage `json:"stages,omitzero"`
	// Stalled is for how much of it the suite itself got no processor.
	Stalled  time.Duration `json:"stalled,omitzero"`
	Pressure pressure      `json:"pressure,omitzero"`
}

// stage is the time that a node, or the suite, spent on one part of a recovery. Those of
// different nodes overlap.
type stage struct {
	Node string        `json:"node"`
	Name string        `json:"name"`
	Took time.Duration `json:"took"`
	// Error is the last that the node answered in it.
	Error string `json:"error,omitzero"`
}

func (r recovery) slow() bool { return r.Took > slowRecovery }

// recoveriesOf returns a history's recoveries. Only the slow ones keep their stages, longest first.
func recoveriesOf(c *checker) (list []recovery) {
	stalls := opsOf[any](c, ok, stallKind)
	for _, o := range opsOf[recovery](c, ok, recoveryKind) {
		r := o.v
		r.At, r.Took = o.Call, o.Return-o.Call
		for _, stall := range stalls {
			r.Stalled += max(0, min(stall.Return, o.Return)-max(stall.Call, o.Call))
		}
		if slices.SortStableFunc(r.Stages, func(a, b stage) int { return cmp.Compare(b.Took, a.Took) }); !r.slow() {
			r.Stages = nil
		}
		list = append(list, r)
	}
	return list
}

func (r recovery) String() string {
	took := tenths(r.Took)
	if !r.Finished {
		took = "over " + took
	}
	var stages []string
	for _, s := range r.Stages[:min(len(r.Stages), shownStages)] {
		text := fmt.Sprintf("%s %s %s", s.Node, s.Name, tenths(s.Took))
		if s.Error != "" {
			text += fmt.Sprintf(" (%.120s)", s.Error)
		}
		stages = append(stages, text)
	}
	machine := "the suite never stood still"
	if r.Stalled > 0 {
		machine = "the suite itself stood still for " + tenths(r.Stalled)
	}
	if r.Pressure != (pressure{}) {
		machine += fmt.Sprintf("; tasks waited %s for a processor and %s for a disk", tenths(r.Pressure.CPU), tenths(r.Pressure.IO))
	}
	return fmt.Sprintf("%s to recover from %s at %s: %s; %s", took, r.After, tenths(r.At), strings.Join(stages, ", "), machine)
}

func tenths(d time.Duration) string { return fmt.Sprintf("%.1fs", d.Seconds()) }
