package main

import (
	"reflect"
	"slices"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/testkit"
)

// example is a small correct history, for tests to spoil.
type example struct {
	finalState
	ops []*op
}

func newExample() *example {
	log := []entry{
		{1, registerTopic, "r", source{0, 0}},
		{2, inputTopic, "k", source{1, 0}},
		{3, plainTopic, "k", source{1, 1}},
		{4, registerTopic, "r", source{3, 0}},
		{5, inputTopic, "k", source{7, 0}},
	}
	for _, consumer := range consumerKeys {
		for _, input := range []entry{log[1], log[4]} {
			log = append(log, entry{api.Position(len(log) + 1), consumer.Name, "k", input.source})
		}
	}
	x := &example{finalState{log, map[string]fold{"k": fold{}.with(log[1].source).with(log[4].source)}, true}, []*op{
		{kind: swapOp, topic: registerTopic, key: "r", parts: 1, outcome: succeeded, position: 1},
		{kind: appendOp, topic: inputTopic, key: "k", parts: 2, outcome: succeeded, position: 3},
		{kind: latestOp, topic: registerTopic, key: "r", outcome: succeeded, seen: []entry{log[0]}, caughtUp: true},
		{kind: swapOp, topic: registerTopic, key: "r", after: 1, parts: 1, outcome: unknown},
		{kind: swapOp, topic: registerTopic, key: "r", after: 1, parts: 1, outcome: conflicted},
		{kind: headOp, outcome: succeeded, position: 4},
		{kind: scanOp, topic: inputTopic, outcome: succeeded, seen: []entry{log[1]}, caughtUp: true},
		{kind: appendOp, topic: inputTopic, key: "k", parts: 1, outcome: succeeded, position: 5},
		{kind: latestOp, topic: registerTopic, key: "r", outcome: succeeded, seen: []entry{log[3]}, caughtUp: true},
	}}
	for i, o := range x.ops {
		o.id, o.called, o.returned = i, 10*i, 10*i+5
	}
	return x
}

func (x *example) add(topic string, s source) {
	x.log = append(x.log, entry{api.Position(len(x.log) + 1), topic, "k", s})
}

func collect(names *[]string) func(name, format string, args ...any) {
	return func(name, _ string, _ ...any) { *names = append(*names, name) }
}

func TestTheCheckersFindEachAnomaly(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(*example)
		want  string
	}{
		"nothing is wrong":                     {func(*example) {}, ""},
		"a read returns an old value":          {func(x *example) { x.ops[8].seen = x.log[:1] }, "not-linearizable"},
		"an unknown write takes effect late":   {func(x *example) { x.ops[4].outcome, x.ops[5].position = failed, 3 }, ""},
		"a read overlaps the write it missed":  {func(x *example) { x.ops[6].returned, x.ops[7].called, x.ops[7].returned = 76, 61, 62 }, ""},
		"an acknowledged write is gone":        {func(x *example) { x.log = x.log[1:] }, "lost"},
		"a write is repeated":                  {func(x *example) { x.add(plainTopic, source{1, 0}) }, "duplicate"},
		"a refused write happened":             {func(x *example) { x.ops[3].outcome = failed }, "refused-but-written"},
		"half of a commit is gone":             {func(x *example) { x.log = slices.Delete(x.log, 2, 3) }, "misplaced"},
		"a write reports another position":     {func(x *example) { x.ops[0].position = 2 }, "misplaced"},
		"a value is damaged":                   {func(x *example) { x.add(plainTopic, source{op: -1}) }, "corrupt"},
		"a position is repeated":               {func(x *example) { x.log[4].position = 4 }, "disordered"},
		"a read from the future":               {func(x *example) { x.ops[2].seen = x.log[3:4] }, "not-linearizable"},
		"a read misses a key":                  {func(x *example) { x.ops[2].seen = nil }, "not-linearizable"},
		"the head goes back behind a conflict": {func(x *example) { x.ops[5].position = 3 }, "not-linearizable"},
		"the head is inside a commit":          {func(x *example) { x.ops[2].kind, x.ops[2].position, x.ops[2].called = headOp, 2, 11 }, "not-linearizable"},
		"a conflict has no cause":              {func(x *example) { x.ops[4].after = 4 }, "not-linearizable"},
		"a condition is ignored":               {func(x *example) { x.ops[3].after = 0 }, "not-linearizable"},
		"a scan has a gap":                     {func(x *example) { x.ops[6].seen, x.ops[6].returned = x.log[4:5], 99 }, "not-linearizable"},
		"an effect is repeated":                {func(x *example) { x.add("queue", source{1, 0}) }, "repeated-effect"},
		"an effect is missing":                 {func(x *example) { x.log = x.log[:len(x.log)-1] }, "lost-effect"},
		"a route reorders a key":               {func(x *example) { x.log[7].source, x.log[8].source = x.log[8].source, x.log[7].source }, "wrong-effect"},
		"a row is wrong":                       {func(x *example) { x.folds["k"] = fold{Count: 2} }, "wrong-table"},
	} {
		x := newExample()
		c.spoil(x)
		var found []string
		newChecker(x.finalState, x.ops, collect(&found)).checkAll()
		if c.want == "" && found != nil || c.want != "" && !slices.Contains(found, c.want) {
			t.Errorf("%s: found %q, want %q", name, found, c.want)
		}
	}
}

func TestARestoreMustGiveABeginningOfTheLog(t *testing.T) {
	log := newExample().log
	for name, c := range map[string]struct {
		restored    []entry
		exact, want bool
	}{
		"it reaches the position": {log[:1], true, true},
		"it has more":             {log[:3], false, true},
		"it overshoots a target":  {log[:3], true, false},
		"it falls short":          {nil, false, false},
		"it splits a commit":      {log[:2], false, false},
		"it has a gap":            {[]entry{log[0], log[3]}, false, false},
	} {
		var found []string
		if checkRestored(restorePoint{log: log, through: 1, exact: c.exact}, c.restored, collect(&found)); (found == nil) != c.want {
			t.Errorf("%s: found %q", name, found)
		}
	}
}

func TestASeedFixesThePlan(t *testing.T) {
	if plan := newPlan(1, overrides{}); !reflect.DeepEqual(plan, newPlan(1, overrides{})) || reflect.DeepEqual(plan.Eras, newPlan(2, overrides{}).Eras) {
		t.Error("plans must be equal exactly if their seeds are")
	}
}

func TestThePlantedBugsMatchTheSource(t *testing.T) {
	_, err := plantedSource("../..")
	testkit.Check(t, err)
}
