package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/logd/logd/api"
)

// The register workload treats a key as a register: a strong read gets its latest
// record, and a conditional append is a compare-and-set.
var registerWorkload = workload{
	name: "register", start: startRegister, check: checkRegister,
	quota: map[string]int{"register.read": 50, "register.write": 20},
}

const (
	registerTopic = "registers"
	// registerLife is how long a key is in use. Short histories keep the search quick.
	registerLife = 10 * time.Second
)

// registerOp is a read that got ID, or a write of ID if the register holds Expect.
// The empty ID is that of a key without a record.
type registerOp struct {
	Key    string `json:"key"`
	ID     string `json:"id"`
	Expect string `json:"expect,omitzero"`
}

func startRegister(ctx context.Context, r *run) (func(context.Context) error, error) {
	if err := r.declare(ctx, api.TopicSettings{Partitions: 2}, registerTopic); err != nil {
		return nil, err
	}
	r.spawn("register", 4, 60*time.Millisecond, func(p *process) func(context.Context) {
		var seen entry
		return func(ctx context.Context) {
			if key := fmt.Sprint("r", int(p.recorder.now()/registerLife)); key != seen.Key {
				seen = entry{Key: key}
			}
			if p.oneIn(2) {
				readRegister(ctx, p, &seen)
			} else {
				writeRegister(ctx, p, &seen)
			}
		}
	})
	return func(ctx context.Context) error { return r.readFinal(ctx, "register.final", registerTopic) }, nil
}

func readRegister(ctx context.Context, p *process, seen *entry) {
	v := &registerOp{Key: seen.Key}
	_ = p.recordAtAnyNode("register.read", v, func(node nodeClient) error {
		rec, err := node.latest(ctx, registerTopic, v.Key)
		if errors.Is(err, api.ErrKeyNotFound) {
			return nil
		}
		if err == nil {
			*seen = entryOf(rec)
			v.ID = seen.ID
		}
		return err
	})
}

func writeRegister(ctx context.Context, p *process, seen *entry) {
	v := &registerOp{Key: seen.Key, ID: p.newID(), Expect: seen.ID}
	commit := api.Commit{
		Records:    []api.Draft{draft(registerTopic, v.Key, v.ID, 0)},
		Conditions: []api.Condition{{Topic: registerTopic, Key: v.Key, After: seen.Position}},
	}
	note := func(done api.Committed, err error) error {
		if err == nil {
			seen.ID, seen.Position = v.ID, done.Last
		}
		return err
	}
	if p.oneIn(2) {
		_ = p.record("register.write", "", v, func() error { return note(p.client.Commit(ctx, commit)) })
	} else {
		_ = p.recordAtAnyNode("register.write", v, func(node nodeClient) error { return note(node.commit(ctx, newRequestID(), commit)) })
	}
}

func checkRegister(c *checker) {
	final, found := finalOf[[]entry](c, "register.final")
	if !found {
		return
	}
	written := checkWrites(c, opsOf[entry](c, "", "register.write"), final.op, final.v)
	byKey := map[string][]typed[registerOp]{}
	for _, o := range opsOf[registerOp](c, "", "register.read", "register.write") {
		// The log says which of the unknown writes happened.
		if _, happened := written[o.v.ID]; o.Outcome == ok || o.Code == api.ErrConflict && o.Outcome == failed || o.Outcome == unknown && happened {
			byKey[o.v.Key] = append(byKey[o.v.Key], o)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		linearize(c, "register-"+key, byKey[key], func(held string, o typed[registerOp]) (bool, string) {
			switch {
			case o.Kind == "register.read":
				return o.v.ID == held, held
			case o.Outcome == failed:
				return o.v.Expect != held, held
			}
			return o.v.Expect == held, o.v.ID
		})
	}
}
