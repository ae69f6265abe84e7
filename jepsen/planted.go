package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A plantedBug is a change to logd's source that the suite must catch. It is put in
// by a build overlay, and never touches the source itself.
type plantedBug struct {
	name  string
	edits []edit
	// inConsumers puts the edits in the consumer processes instead of the nodes.
	inConsumers bool
	// inRaft changes a copy of hashicorp/raft, and only its timing.
	inRaft []edit
	// The run that is to catch it, and the anomalies that count as doing so.
	nodes             int
	workloads, faults []string
	caughtAs          []string
}

// edit replaces a text that a file has once.
type edit struct{ file, old, new string }

var plantedBugs = []plantedBug{
	{
		name: "no-sync",
		// Votes and markers are still synced. Otherwise no node would even start.
		edits: []edit{
			{"internal/cluster/logstore/segments.go", "err := s.file.SyncData()", "var err error\nif f.kind() == headFrame {\nerr = s.file.SyncData()\n}"},
		},
		// Among several nodes, one that lost entries is found out by the others, and stops.
		nodes: 1, workloads: []string{"log"}, faults: []string{"power-loss-all"},
		caughtAs: []string{"lost"},
	},
	{
		name:  "no-fencing",
		edits: []edit{{"consumers/lease.go", "l.Owner != 0 && uint64(l.Epoch) == t.Serial", "l.Owner != 0"}},
		nodes: 1, workloads: []string{"lease"}, caughtAs: []string{"not-linearizable"},
	},
	{
		name:  "no-deduplication",
		edits: []edit{{"fsm/requests.go", "if prior, ok := s.batch.Get(key); ok {", "if prior, ok := s.batch.Get(key); ok && false {"}},
		nodes: 1, workloads: []string{"log"}, faults: []string{"drop-replies"}, caughtAs: []string{"duplicate"},
	},
	{
		name:  "early-checkpoint",
		edits: []edit{{"fsm/commit.go", "	runs, err := s.groupByTopic(c.Records, changes)\n", "	for _, change := range changes {\n		s.put(change.Consumer.Clone())\n	}\n	runs, err := s.groupByTopic(c.Records, changes)\n"}},
		nodes: 1, workloads: []string{"projection"}, faults: []string{"late-requests"}, caughtAs: []string{"wrong-projection", "lost"},
	},
	{
		name:  "stale-read",
		edits: []edit{{"internal/server/engine/consistency.go", "if cmp.Or(f.Consistency, api.Linearizable) == api.Linearizable {", "if false {"}},
		nodes: 3, workloads: []string{"log", "register"}, faults: []string{"isolate", "delay"}, caughtAs: []string{"stale-read", "not-linearizable"},
	},
	{
		name:  "early-tombstone",
		edits: []edit{{"compaction/plan.go", "!p.passed(p.Log.PartitionHolding(p.Topic, o.Key()), o.Since) {", "false {"}},
		nodes: 1, workloads: []string{"compaction"}, caughtAs: []string{"wrong-mirror"},
	},
	{
		name:  "stale-schedule",
		edits: []edit{{"schedules/writer.go", "replaced = w.Cancel(topic, name)", "_, _, replaced = lookUpName(w.batch.Reader, topic, name)"}},
		nodes: 1, workloads: []string{"schedule"}, caughtAs: []string{"cancelled-in-vain"},
	},
	{
		name:  "early-erasure",
		edits: []edit{{"internal/server/engine/erasure.go", "for failures := 0; !res.Done; {", "for failures := 0; false; {"}},
		nodes: 1, workloads: []string{"erasure"}, caughtAs: []string{"not-erased"},
	},
	{
		name:  "no-condition",
		edits: []edit{{"log/condition.go", "case scan.Violation != 0:\n\t\treturn conflict(", "case false:\n\t\treturn conflict("}},
		nodes: 1, workloads: []string{"flood"}, caughtAs: []string{"condition-ignored"},
	},
	{
		name: "unfenced-relay", inConsumers: true,
		// The relays would see that their progress has forked, and stop. So those checks go too.
		edits: []edit{
			{"client/outbox/progress.go", "Conditions: []api.Condition{{Topic: o.cfg.ProgressTopic, Key: s.identity, After: after}},", ""},
			{"client/outbox/relay.go", "err = r.divergence(ctx, s, p)", ""},
			{"client/outbox/relay.go", "case p.Batch != s.batch:", "case false:"},
		},
		nodes: 1, workloads: []string{"outbox"}, caughtAs: []string{"duplicate"},
	},
	{
		name:  "no-sequences",
		edits: []edit{{"fsm/producers.go", "	var row producerRow\n", "	var row producerRow\n	b.Producer = -1\n"}},
		nodes: 1, workloads: []string{"kafka"}, faults: []string{"drop-replies"}, caughtAs: []string{"duplicate"},
	},
	{
		name:  "lost-reset",
		edits: []edit{{"consumers/slots.go", "Checkpoint: to, Frontier: to, Committed: to,", "Checkpoint: max(to, s.Checkpoint), Frontier: max(to, s.Checkpoint), Committed: max(to, s.Checkpoint),"}},
		nodes: 1, workloads: []string{"reset"}, caughtAs: []string{"reset-ignored"},
	},
	{
		name:  "unmarked-restore",
		edits: []edit{{"internal/cluster/datadir/restore.go", "if d.exists(d.join(restoringFile)) {", "if false {"}},
		nodes: 1, workloads: []string{"log"}, faults: []string{"crash-restore"}, caughtAs: []string{"bad-backup"},
	},
	{
		name:  "skipped-entry",
		edits: []edit{{"internal/archive/restore/replay.go", "if len(e.Data) > 0 {", "if len(e.Data) > 0 && e.Index%20 != 0 {"}},
		nodes: 1, workloads: []string{"archive"}, caughtAs: []string{"wrong-restore"},
	},
	{
		name:  "wrong-body",
		edits: []edit{{"log/cold_segment.go", "Rest: d.plain[d.starts[i]:]}", "Rest: d.plain[d.starts[i&^1]:]}"}},
		nodes: 1, workloads: []string{"archive"}, caughtAs: []string{"lost"},
	},
	{
		name: "racing-heartbeat",
		edits: []edit{
			{"internal/cluster/transport/transport.go", "SetHeartbeatHandler(func(raft.RPC)) {}", "SetHeartbeatHandler(f func(raft.RPC)) { fastPath = f }\n\nvar fastPath func(raft.RPC)"},
			{"internal/cluster/transport/serve.go", "	case isHeartbeat(req) && req.Term == t.node.Term():\n", `	case isHeartbeat(req):
		replied := make(chan raft.RPCResponse, 1)
		fastPath(raft.RPC{Command: req, RespChan: replied})
		resp = (<-replied).Response.(*raft.AppendEntriesResponse)
	case false:
`},
		},
		// The leader must stand still between seeing that it leads and reading its term. It
		// sleeps in short turns, so that some are left when it wakes from a freeze.
		inRaft: []edit{{"raft.go", "dispatchLogs(applyLogs []*logFuture) {\n", "dispatchLogs(applyLogs []*logFuture) {\n	for range [40]int{} {\n		time.Sleep(time.Millisecond)\n	}\n"}},
		nodes:  3, workloads: []string{"log"}, faults: []string{"deposed-leader"}, caughtAs: []string{"replicas-differ", "wrong-page"},
	},
	{
		name:  "eager-transfer",
		edits: []edit{{"internal/cluster/replica/transfer.go", "&& r.canTakeOver(m) })", "&& m.ID != r.id })"}},
		nodes: 3, workloads: []string{"log"}, faults: []string{"stuck-transfer"}, caughtAs: []string{"no-recovery"},
	},
	{
		name:  "kept-log",
		edits: []edit{{"internal/cluster/logstore/store.go", "IsMonotonic() bool { return true }", "IsMonotonic() bool { return false }"}},
		nodes: 3, workloads: []string{"log"}, faults: []string{"divergent-install"}, caughtAs: []string{"no-recovery"},
	},
}

const (
	plantedDuration = 8 * time.Second
	plantedWriters  = 128
	// plantedTries allows for a run in which the bug happens to do no harm.
	plantedTries = 3
)

// runPlanted runs against each of the named bugs, and fails unless all are caught.
func (s *suite) runPlanted(ctx context.Context, names []string) error {
	var errs []error
	for _, bug := range plantedBugs {
		p := plan{Nodes: bug.nodes, RaftLog: "segments", Duration: plantedDuration, Writers: plantedWriters, Workloads: bug.workloads, Faults: bug.faults}
		if !slices.Contains(names, bug.name) || len(s.feasible(p).Faults) < len(p.Faults) {
			continue
		}
		fmt.Fprintf(s.out, "planted bug %s\n", bug.name)
		built, err := build(ctx, s.scratch, bug)
		if err != nil {
			return err
		}
		caught := false
		for try := 0; try < plantedTries && !caught; try++ {
			p.Seed = s.seed + uint64(try)
			_, err := s.runOnce(ctx, s.out, p, built, func(v *verdict) bool {
				caught = slices.ContainsFunc(v.Anomalies, func(a anomaly) bool { return slices.Contains(bug.caughtAs, a.Name) })
				return caught || v.passed()
			})
			if err != nil {
				return err
			}
		}
		if caught {
			fmt.Fprintf(s.out, "  caught %s\n", bug.name)
		} else {
			errs = append(errs, fmt.Errorf("the planted bug %s was not caught", bug.name))
		}
	}
	return errors.Join(errs...)
}
