package main

import (
	"fmt"
	"math"
	"path/filepath"
	"time"

	"github.com/anishathalye/porcupine"
)

// searchLimit bounds the search for one object's linearization.
const searchLimit = 2 * time.Minute

// linearize checks the operations on one object against a model of it. Step says
// whether an operation can take effect in a state, and gives the next one. One whose
// outcome is unknown may take effect at any time after its call, or last of all.
func linearize[S comparable, T any](c *checker, object string, ops []typed[T], step func(S, typed[T]) (bool, S)) {
	if len(ops) == 0 {
		return
	}
	model := porcupine.Model{
		Init:          func() any { return *new(S) },
		Step:          func(state, input, _ any) (bool, any) { return step(state.(S), input.(typed[T])) },
		DescribeState: func(state any) string { return fmt.Sprintf("%+v", state) },
		DescribeOperation: func(input, _ any) string {
			o := input.(typed[T])
			return fmt.Sprintf("%s %+v %s %s", o.Kind, o.v, o.Outcome, string(o.Code))
		},
	}
	lanes := map[string]int{}
	var list []porcupine.Operation
	for _, o := range ops {
		if _, known := lanes[o.Process]; !known {
			lanes[o.Process] = len(lanes)
		}
		end := int64(o.Return)
		if o.Outcome == unknown {
			end = math.MaxInt64 / 2
		}
		list = append(list, porcupine.Operation{ClientId: lanes[o.Process], Input: o, Call: int64(o.Call), Return: end})
	}
	switch result, info := porcupine.CheckOperationsVerbose(model, list, searchLimit); result {
	case porcupine.Unknown:
		c.report("undecided", ops[0].op, "the search through the %d operations on %s took over %v", len(ops), object, searchLimit)
	case porcupine.Illegal:
		picture := object + ".html"
		if c.dir != "" {
			_ = porcupine.VisualizePath(model, info, filepath.Join(c.dir, picture))
		}
		stuck := firstLeftOut(ops, info)
		c.report("not-linearizable", stuck.op, "no order of the operations on %s explains %+v (%s %s); see %s", object, stuck.v, stuck.Outcome, string(stuck.Code), picture)
	}
}

// firstLeftOut returns the operation that ends first of those which the longest
// partial linearization lacks.
func firstLeftOut[T any](ops []typed[T], info porcupine.LinearizationInfo) typed[T] {
	var longest []int
	for _, partial := range info.PartialLinearizations()[0] {
		if len(partial) > len(longest) {
			longest = partial
		}
	}
	placed := map[int]bool{}
	for _, i := range longest {
		placed[i] = true
	}
	first := -1
	for i, o := range ops {
		if !placed[i] && o.Outcome != unknown && (first < 0 || o.Return < ops[first].Return) {
			first = i
		}
	}
	return ops[max(first, 0)]
}
