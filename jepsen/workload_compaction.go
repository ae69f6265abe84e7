package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
)

// The compaction workload writes keys a few times each and deletes most, in a topic
// that keeps tombstones no longer than it must. A consumer that keeps falling behind
// mirrors it, and must miss no deletion.
var compactionWorkload = workload{
	name: "compaction", start: startCompaction, check: checkCompaction,
	quota: map[string]int{"compaction.write": 30, "compaction.compact": 2, "compaction.poll": 5},
}

const stateTopic = "states"

var mirrorGroup = api.ConsumerKey{Type: api.Group, Name: "mirror"}

// stateWrite sets a key to an ID, or without one deletes it.
type stateWrite struct {
	Key string `json:"key"`
	ID  string `json:"id,omitzero"`
}

// compactionFinal has each live key's ID, by the topic and by its consumer.
type compactionFinal struct {
	State  map[string]string `json:"state"`
	Mirror map[string]string `json:"mirror"`
}

func startCompaction(ctx context.Context, r *run) (func(context.Context) error, error) {
	err := r.declare(ctx, api.TopicSettings{Kind: api.ReadModel, Partitions: 2, TombstoneRetention: new(time.Millisecond)}, stateTopic)
	if err == nil {
		_, err = wire.Declare.Call(ctx, r.retryingBackend(), &wire.DeclareRequest{ConsumerKey: mirrorGroup, ConsumerSettings: api.ConsumerSettings{
			Topics: []string{stateTopic}, LeaseTTL: 10 * time.Minute, MaxAttempts: unlimitedAttempts,
		}})
	}
	if err != nil {
		return nil, err
	}
	r.spawn("state-writer", 1, 80*time.Millisecond, writeStates)
	r.each("compactor", 1, 500*time.Millisecond, func(ctx context.Context, p *process) { p.compact(ctx, "compaction.compact", stateTopic) })
	v := &compactionFinal{Mirror: map[string]string{}}
	r.each("mirror", 1, time.Second, func(ctx context.Context, p *process) {
		_ = p.recordAtAnyNode("compaction.poll", nil, func(node nodeClient) error { return mirror(ctx, node, v.Mirror) })
	})

	return func(ctx context.Context) error {
		return r.process("final").record("compaction.final", "", v, func() error {
			return r.readStable(ctx, stateTopic, func([]entry) error {
				if err := mirror(ctx, binaryClient{r.retryingBackend()}, v.Mirror); err != nil {
					return err
				}
				report, err := r.direct.Consumer(mirrorGroup.Type, mirrorGroup.Name).Report(ctx)
				if err != nil {
					return err
				}
				// One that has halted will get no further, and is judged as it stands.
				if lag := report.Topics[0].Lag; report.State != api.Halted && (lag == nil || *lag > 0) {
					return errors.New("the mirror is behind")
				}
				records, err := collect(r.direct.State(ctx, stateTopic, ""))
				v.State = map[string]string{}
				for _, e := range entriesOf(records) {
					v.State[e.Key] = e.ID
				}
				return err
			})
		})
	}, nil
}

// writeStates never writes a key again after a write whose outcome is unknown, so that
// the order of a key's writes is known.
func writeStates(p *process) func(context.Context) {
	keys := make([]string, 6)
	return func(ctx context.Context) {
		key := &keys[p.IntN(len(keys))]
		v := stateWrite{Key: *key, ID: p.newID()}
		if v.Key == "" {
			v.Key = v.ID
		}
		record := draft(stateTopic, v.Key, v.ID, 0)
		if *key != "" && p.oneIn(3) {
			v.ID, record = "", api.Draft{Topic: stateTopic, Key: v.Key, Tombstone: true}
		}
		err := p.recordAtAnyNode("compaction.write", v, func(node nodeClient) error {
			_, err := node.commit(ctx, newRequestID(), api.Commit{Records: []api.Draft{record}})
			return err
		})
		if *key = v.Key; err != nil || v.ID == "" || p.oneIn(10) {
			*key = ""
		}
	}
}

// mirror applies one page, and commits it.
func mirror(ctx context.Context, node nodeClient, state map[string]string) error {
	page, err := node.poll(ctx, mirrorGroup, "mirror", 500)
	if err != nil || len(page.Leases) == 0 {
		return err
	}
	for _, rec := range page.Records {
		if delete(state, rec.Key); !rec.Tombstone {
			state[rec.Key] = entryOf(rec).ID
		}
	}
	if _, err = node.commit(ctx, newRequestID(), api.Commit{Checkpoints: page.Leases}); err != nil {
		return fmt.Errorf("commit the page: %w", err)
	}
	return nil
}

func checkCompaction(c *checker) {
	final, found := finalOf[compactionFinal](c, "compaction.final")
	if !found {
		return
	}
	// A key holds what was last acknowledged, or else what was in doubt after that.
	certain, possible := map[string]string{}, map[string]string{}
	for _, w := range opsOf[stateWrite](c, "", "compaction.write") {
		if w.Outcome == ok {
			certain[w.v.Key] = w.v.ID
		}
		if w.Outcome != failed {
			possible[w.v.Key] = w.v.ID
		}
	}
	keys := maps.Clone(possible)
	maps.Copy(keys, final.v.State)
	maps.Copy(keys, final.v.Mirror)
	for key := range keys {
		held := final.v.State[key]
		if held != certain[key] && held != possible[key] {
			c.report("wrong-state", final.op, "key %s holds %q, and was last given %q (\"\" is deleted)", key, held, certain[key])
		}
		if mirrored := final.v.Mirror[key]; mirrored != held {
			c.report("wrong-mirror", final.op, "key %s holds %q, but its consumer was left with %q (\"\" is deleted)", key, held, mirrored)
		}
	}
}
