package replica

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/go-json-experiment/json/v1"
	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/datadir"
	"github.com/logd/logd/internal/cluster/membership"
	"github.com/logd/logd/internal/cluster/peer"
	"github.com/logd/logd/internal/cluster/transport"
)

func (r *Replica) self() peer.Identity {
	id := r.dir.Identity()
	return peer.Identity{
		Cluster: id.Cluster, ID: id.Node, Name: id.Name, Address: r.cfg.PeerAdvertise, RunID: r.runID,
		Format: datadir.Format, Features: r.cfg.Features,
	}
}

// handle answers another node's call. It never forwards one to a third node.
func (r *Replica) handle(ctx context.Context, call peer.Request) ([][]byte, error) {
	switch {
	case call.Kind == peer.KindStatus:
		text, err := json.Marshal(r.ownStatus())
		return [][]byte{text}, err
	case call.Kind == peer.KindJoin:
		return encodeReply(r.handleJoin(ctx, call.From, call.Body)), nil
	case !call.Member:
		return nil, errors.New("only members may ask that")
	}
	switch call.Kind {
	case peer.KindPropose:
		result, index, err := r.submit(ctx, call.Body, true)
		r.transport.ExpectCommit(call.From.ID, index)
		return encodeReply(err, binary.BigEndian.AppendUint64(nil, index), result), nil
	case peer.KindReadIndex:
		index, err := r.leadershipChecks.join(ctx)
		r.transport.ExpectCommit(call.From.ID, index)
		return encodeReply(err, binary.BigEndian.AppendUint64(nil, index)), nil
	case peer.KindChange:
		var c adminRequest
		if err := json.Unmarshal(call.Body, &c); err != nil {
			return nil, err
		}
		return encodeReply(r.applyChange(ctx, c)), nil
	case peer.KindAskLeader:
		return r.answerAsLeader(ctx, call), nil
	case peer.KindEntries:
		return r.answerEntries(ctx, call.Body)
	case peer.KindAsk:
		answer, err := r.answerQuestion(ctx, call.Body)
		return [][]byte{answer}, err
	}
	return r.transport.Handle(ctx, call)
}

// transportNode adapts the Replica to transport.Node. Its other methods are in rollback.go
// and install.go.
type transportNode struct{ *Replica }

// Term reads the log store, which saves a term before Raft acts on it, and which exists
// before Raft's goroutines start.
func (n transportNode) Term() uint64 { return n.dir.Log.State().Term }

func (n transportNode) Leads(term uint64, id string) bool {
	return n.Leading() && n.Term() == term && n.members().Has(id)
}

func (n transportNode) Address(listed raft.ServerAddress) string {
	_, address := membership.SplitRaftAddress(listed)
	return address
}

func (n transportNode) Report(request bool) transport.Report {
	report := transport.Report{Clock: n.cfg.Now().UnixMilli(), Applied: n.applier.position().Index}
	if request {
		report.LowDisk, _ = n.LowDisk()
	} else if n.disk.low.Load() {
		report.LowDisk = n.self().Name
	}
	return report
}

func (n transportNode) OnLeaderReport(term uint64, report transport.Report) error {
	// Read the log before the state: an install saves its marker before it clears the log,
	// and a new leader's term is saved before its entries replace any.
	_, last := n.dir.Log.Bounds()
	state := n.dir.Log.State()
	if term < state.Term {
		return nil
	}
	if report.Acknowledged > max(last, state.Snapshot.Index) {
		return n.stopAsOlderCopy(report.Acknowledged)
	}
	n.disk.lowElsewhere.Store(&report.LowDisk)
	return nil
}

func (n transportNode) AnyVoter() string {
	m, _ := n.members().Find(func(m Member) bool { return m.Voter })
	return m.ID
}

func (n transportNode) SnapshotIndex() uint64 { return n.dir.Log.State().Snapshot.Index }

// AwaitApplyBacklog bounds the memory of a follower that is catching up: Raft queues up
// to 128 batches for the state machine, whatever their size.
func (n transportNode) AwaitApplyBacklog(ctx context.Context) error {
	for {
		applied := n.applier.position().Index
		queued := n.dir.Log.BytesAfter(applied) - n.dir.Log.BytesAfter(n.raft.AppliedIndex())
		if queued < maxUnappliedBytes {
			return nil
		}
		if err := n.WaitApplied(ctx, applied+1); err != nil {
			return err
		}
	}
}
