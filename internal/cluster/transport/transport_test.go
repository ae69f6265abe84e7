package transport

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/peer"
	"github.com/logd/logd/internal/testkit"
)

// endpoint is a Transport on loopback, whose Raft main loop is played by the test.
type endpoint struct {
	*Transport
	address        raft.ServerAddress
	term, snapshot atomic.Uint64
	alone          atomic.Bool // The other end is no member.
}

type testNode struct{ *endpoint }

func (n testNode) Term() uint64                            { return n.term.Load() }
func (n testNode) Leads(term uint64, _ string) bool        { return n.term.Load() == term && !n.alone.Load() }
func (testNode) Address(a raft.ServerAddress) string       { return string(a) }
func (testNode) Report(bool) Report                        { return Report{} }
func (testNode) OnLeaderReport(uint64, Report) error       { return nil }
func (testNode) Acknowledgements() string                  { return "" }
func (testNode) AcknowledgedBy(string) uint64              { return 0 }
func (testNode) MergeAcknowledgements(string) error        { return nil }
func (testNode) MayVoteFor(string, LogPosition, bool) bool { return true }
func (testNode) AnyVoter() string                          { return "" }
func (n testNode) SnapshotIndex() uint64                   { return n.snapshot.Load() }
func (testNode) AwaitApplyBacklog(context.Context) error   { return nil }
func (testNode) ReceiveSnapshot(_ *raft.InstallSnapshotRequest, _ io.Reader, install func() error) error {
	return install()
}

func newEndpoint(t *testing.T, id string) *endpoint {
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	e := &endpoint{address: raft.ServerAddress(listener.Addr().String())}
	e.term.Store(2)
	network, _ := peer.New(peer.Config{
		Listener: listener, Logger: slog.New(slog.DiscardHandler),
		Self:          func() peer.Identity { return peer.Identity{Cluster: "c", ID: id} },
		ListedAddress: func(string) string { return "" },
		HandleStream:  func(ctx context.Context, s *peer.Stream) { e.HandleStream(ctx, s) },
		Handle:        func(ctx context.Context, call peer.Request) ([][]byte, error) { return e.Handle(ctx, call) },
	})
	e.Transport = New(id, network, testNode{e})
	network.Serve()
	t.Cleanup(func() { network.Close(); e.Stop(); network.Wait() })
	return e
}

// send appends in the background.
func (e *endpoint) send(to *endpoint, req raft.AppendEntriesRequest) <-chan error {
	done := make(chan error, 1)
	go func() {
		done <- e.AppendEntries(raft.ServerID(to.id), to.address, &req, new(raft.AppendEntriesResponse))
	}()
	return done
}

// accept takes the next append as Raft's main loop would, and agrees to it.
func (e *endpoint) accept(t *testing.T) *raft.AppendEntriesRequest {
	t.Helper()
	rpc := testkit.Receive(t, e.Consumer())
	rpc.Respond(&raft.AppendEntriesResponse{Term: 2, Success: true}, nil)
	return rpc.Command.(*raft.AppendEntriesRequest)
}

func appendOf(previous, count, commit uint64, size int) raft.AppendEntriesRequest {
	req := raft.AppendEntriesRequest{RPCHeader: header("a"), Term: 2, PrevLogEntry: previous, PrevLogTerm: 1, LeaderCommitIndex: commit}
	for i := range count {
		req.Entries = append(req.Entries, &raft.Log{Index: previous + 1 + i, Term: 2, Data: bytes.Repeat([]byte{byte(i)}, size)})
	}
	return req
}

func wantAppend(t *testing.T, got *raft.AppendEntriesRequest, previous, previousTerm uint64, count int, commit uint64) {
	t.Helper()
	if got.PrevLogEntry != previous || got.PrevLogTerm != previousTerm || len(got.Entries) != count || got.LeaderCommitIndex != commit {
		t.Fatalf("got %d entries after %d of term %d, committing %d; want %d after %d of term %d, committing %d",
			len(got.Entries), got.PrevLogEntry, got.PrevLogTerm, got.LeaderCommitIndex, count, previous, previousTerm, commit)
	}
}

func TestHeartbeatsReachRaftOnlyThroughItsMainLoop(t *testing.T) {
	a, b := newEndpoint(t, "a"), newEndpoint(t, "b")
	b.SetHeartbeatHandler(func(raft.RPC) { t.Error("a heartbeat took the fast path") })
	for range 3 { // They are answered while the main loop is busy.
		testkit.Check(t, <-a.send(b, raft.AppendEntriesRequest{Term: 2}))
	}
	wantAppend(t, b.accept(t), 0, 0, 0, 0)

	a.send(b, raft.AppendEntriesRequest{Term: 3})
	for b.accept(t).Term != 3 {
	}
}

func TestAppendsAreNeverPipelined(t *testing.T) {
	if _, err := newEndpoint(t, "a").AppendEntriesPipeline("b", ""); err != raft.ErrPipelineReplicationNotSupported { //nolint:errorlint // Raft uses ==.
		t.Fatalf("got %v", err)
	}
}

func TestACommitIndexNeverPassesTheEntriesThatItComesWith(t *testing.T) {
	a, b := newEndpoint(t, "a"), newEndpoint(t, "b")
	done := a.send(b, appendOf(10, 3, 100, maxAppendBytes/2)) // They need two messages.
	wantAppend(t, b.accept(t), 10, 1, 2, 12)
	wantAppend(t, b.accept(t), 12, 2, 1, 13)
	if err := <-done; err != nil || a.Progress("b").Match != 13 {
		t.Fatalf("got %v, with progress %+v", err, a.Progress("b"))
	}
}

func TestAFollowerHearsOfACommitOnceItHoldsTheEntry(t *testing.T) {
	a, b := newEndpoint(t, "a"), newEndpoint(t, "b")
	done := a.send(b, appendOf(10, 1, 10, 1))
	b.accept(t)
	testkit.Check(t, <-done)
	a.Committed(11, 2)
	wantAppend(t, b.accept(t), 11, 2, 0, 11)

	a.Committed(12, 2) // The others were quicker.
	a.send(b, appendOf(11, 2, 11, 1))
	wantAppend(t, b.accept(t), 11, 1, 2, 11)
	wantAppend(t, b.accept(t), 12, 2, 0, 12)
}

// startCaughtUp returns a leader, and a follower that Raft knows to hold entry 11.
func startCaughtUp(t *testing.T) (a, b *endpoint) {
	t.Helper()
	a, b = newEndpoint(t, "a"), newEndpoint(t, "b")
	done := a.send(b, appendOf(10, 1, 10, 1))
	b.accept(t)
	testkit.Check(t, <-done)
	return a, b
}

func TestWhatWasSentAheadIsNotSentAgain(t *testing.T) {
	a, b := startCaughtUp(t)
	a.SendAhead(appendOf(11, 1, 0, 1).Entries)
	done := a.send(b, appendOf(11, 1, 10, 1))
	wantAppend(t, b.accept(t), 11, 2, 1, 0)
	testkit.Check(t, <-done) // It would wait for ever for a second accept.

	a.SendAhead(appendOf(12, 1, 0, 1).Entries)
	a.send(b, appendOf(12, 3, 12, 1))
	wantAppend(t, b.accept(t), 12, 2, 1, 0)
	wantAppend(t, b.accept(t), 13, 2, 2, 12)
}

func TestRaftIsNotToldThatAFollowerHoldsWhatItRefused(t *testing.T) {
	a, b := startCaughtUp(t)
	a.SendAhead(appendOf(11, 1, 0, 1).Entries)
	rpc := <-b.Consumer()
	rpc.Respond(&raft.AppendEntriesResponse{Term: 2}, nil)
	a.send(b, appendOf(11, 1, 11, 1))
	wantAppend(t, b.accept(t), 11, 1, 1, 11)
}

func TestAnAppendThatGoesBackIsSentWhole(t *testing.T) {
	a, b := startCaughtUp(t)
	a.send(b, appendOf(9, 2, 10, 1))
	wantAppend(t, b.accept(t), 9, 1, 2, 10)
}

func TestNothingIsSentAheadOutOfTurn(t *testing.T) {
	a, b := startCaughtUp(t)
	membership, later := appendOf(11, 1, 0, 1).Entries, appendOf(11, 1, 0, 1).Entries
	membership[0].Type, later[0].Term = raft.LogConfiguration, 3
	for _, entries := range [][]*raft.Log{membership, later, appendOf(12, 1, 0, 1).Entries, appendOf(11, 2, 0, maxAppendBytes).Entries} {
		a.SendAhead(entries)
	}
	a.send(b, appendOf(11, 1, 11, 1))
	wantAppend(t, b.accept(t), 11, 1, 1, 11)
}

func TestNothingIsSentAheadToAMemberThatWasRemoved(t *testing.T) {
	a, b := startCaughtUp(t)
	a.alone.Store(true)
	a.SendAhead(appendOf(11, 1, 0, 1).Entries)
	a.send(b, appendOf(11, 0, 11, 1))
	wantAppend(t, b.accept(t), 11, 1, 0, 11)
}

func TestADeposedLeaderSendsNoEntries(t *testing.T) {
	a, b := newEndpoint(t, "a"), newEndpoint(t, "b")
	a.term.Store(3)
	if err := <-a.send(b, appendOf(10, 1, 10, 1)); !errors.Is(err, errNotLeader) {
		t.Fatalf("got %v", err)
	}
}

func TestEntriesThatASnapshotCoversAreLeftOut(t *testing.T) {
	a, b := newEndpoint(t, "a"), newEndpoint(t, "b")
	b.snapshot.Store(12)
	a.send(b, appendOf(10, 3, 13, 1))
	got := b.accept(t)
	if wantAppend(t, got, 0, 0, 1, 13); got.Entries[0].Index != 13 {
		t.Fatalf("entry %d came first", got.Entries[0].Index)
	}
}

func TestASnapshotIsDroppedIfItsEntryArrivedDuringTheTransfer(t *testing.T) {
	a, b := newEndpoint(t, "a"), newEndpoint(t, "b")
	go func() {
		for held := false; ; held = true {
			select {
			case rpc := <-b.Consumer():
				if _, ok := rpc.Command.(*raft.AppendEntriesRequest); !ok {
					t.Error("the snapshot reached Raft")
					rpc.Respond(new(raft.InstallSnapshotResponse), nil)
					return
				}
				rpc.Respond(&raft.AppendEntriesResponse{Term: 2, Success: held}, nil)
			case <-t.Context().Done():
				return
			}
		}
	}()
	var resp raft.InstallSnapshotResponse
	err := a.InstallSnapshot("b", b.address, &raft.InstallSnapshotRequest{Term: 2, LastLogIndex: 9, LastLogTerm: 2}, &resp, bytes.NewReader(nil))
	if err != nil || !resp.Success {
		t.Fatalf("got %+v, %v", resp, err)
	}
}

func TestARefusedPreVoteIsRepeatedWhenTheVoterLosesItsLeaderToo(t *testing.T) {
	a, b := newEndpoint(t, "a"), newEndpoint(t, "b")
	ask := func(from, to *endpoint) <-chan bool {
		granted := make(chan bool, 1)
		go func() {
			var resp raft.RequestPreVoteResponse
			err := from.RequestPreVote(raft.ServerID(to.id), to.address, &raft.RequestPreVoteRequest{Term: 3}, &resp)
			granted <- err == nil && resp.Granted
		}()
		return granted
	}
	vote := func(e *endpoint, granted bool) {
		rpc := testkit.Receive(t, e.Consumer())
		rpc.Respond(&raft.RequestPreVoteResponse{Term: 3, Granted: granted}, nil)
	}
	outcome := ask(a, b)
	vote(b, false) // It still has a leader.
	ask(b, a)
	vote(a, false) // Its log is shorter.
	vote(b, true)
	if !<-outcome {
		t.Fatal("the second answer was not passed on")
	}
}

func TestAReportMayHaveFieldsOfALaterVersion(t *testing.T) {
	want := Report{Clock: 1, Applied: 2, Acknowledged: 3, LowDisk: "n1", Held: "{}"}
	body := encodeAppendReply(&raft.AppendEntriesResponse{Term: 4, Success: true}, want)
	body = slices.Insert(body, 1+int(body[0]), 9, 9)
	body[0] += 2
	if resp, got, err := decodeAppendReply(body); err != nil || got != want || resp.Term != 4 || !resp.Success {
		t.Fatalf("got %+v, %+v, %v", resp, got, err)
	}
}

func FuzzDecodeAppend(f *testing.F) {
	f.Add(bytes.Join(encodeAppend(new(appendOf(10, 3, 11, 5)), Report{Clock: -1, Applied: 2, LowDisk: "n1"}), nil))
	f.Add(encodeAppendReply(&raft.AppendEntriesResponse{Term: 1, Success: true}, Report{}))
	f.Fuzz(func(t *testing.T, body []byte) {
		_, _, _ = decodeAppendReply(body)
		req, report, err := decodeAppend(body, "a")
		if err != nil {
			return
		}
		again, reportAgain, err := decodeAppend(bytes.Join(encodeAppend(req, report), nil), "a")
		if err != nil || !reflect.DeepEqual(req, again) || report != reportAgain {
			t.Fatalf("%+v came back as %+v, %v", req, again, err)
		}
	})
}
