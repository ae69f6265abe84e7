// Package transport carries Raft's messages over a [peer.Network].
//
// It is also where hashicorp/raft's messages are made safe and prompt:
//
//   - Only Raft's main loop handles a message, never a network goroutine.
//   - Appends are never pipelined.
//   - A commit index never reaches past the entries that its message verifies.
//   - Followers sync an entry while the leader does, not after it.
//   - They hear of a commit promptly, even if no append follows.
//   - A snapshot reaches Raft only when it is on disk, verified, and still needed.
//   - A member's Raft address is its ID, so that a vote is never given to a place.
package transport

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/peer"
)

const (
	// MaxAppendEntries is the most entries in one message. It also caps what Raft
	// reads into memory at a time, and entries are large.
	MaxAppendEntries = 16
	// maxAppendBytes ends a message early. A larger entry travels alone.
	maxAppendBytes = 8 << 20
	// appendTimeout covers sending and syncing a full message.
	appendTimeout = 30 * time.Second
	// controlTimeout covers a heartbeat or a vote.
	controlTimeout = 3 * time.Second
	// pollInterval paces waits for conditions that Raft does not signal.
	pollInterval = 100 * time.Millisecond
)

// Report is what nodes tell each other with every append and vote.
type Report struct {
	// Clock is the sender's wall clock, in Unix milliseconds.
	Clock int64
	// Applied is the last entry that its state machine has applied.
	Applied uint64
	// LowDisk names a member that is short of space: in a reply only the sender
	// itself, from a leader any.
	LowDisk string
	// Acknowledged is, from a leader, the last entry that the receiver has told it
	// that it holds.
	Acknowledged uint64
	// Held is from [Node.Held]. Only heartbeats and votes carry it.
	Held string
}

// Node is what a Transport needs from its node.
type Node interface {
	// Term returns Raft's current term.
	Term() uint64
	// Leads reports whether this node leads in term, with id as a member.
	Leads(term uint64, id string) bool
	// Address returns where a member listens, from its entry in a configuration.
	Address(raft.ServerAddress) string
	// Report returns this node's report, for a request or for a reply.
	Report(request bool) Report
	// Heard takes the report of the leader of a term. An error refuses its message.
	Heard(term uint64, report Report) error
	// Held describes the committed entries that members are known to have had, and HeldBy
	// returns the last of one member's. Learn takes another node's description, or "". An
	// error refuses its message.
	Held() string
	HeldBy(id string) uint64
	Learn(held string) error
	// MaySupport reports whether Raft may be asked to vote for a candidate, which may be
	// this node. A trial is a pre-vote.
	MaySupport(candidate string, b Ballot, trial bool) bool
	// SomeVoter returns the ID of any voter in this node's configuration.
	SomeVoter() string
	// SnapshotIndex returns the index of this node's snapshot.
	SnapshotIndex() uint64
	// AwaitRoom holds back new entries while many wait to be applied.
	AwaitRoom(context.Context) error
	// ReceiveSnapshot stores and verifies body, then calls install, during which
	// Raft may restore an empty snapshot that stands for it. It waits its turn.
	ReceiveSnapshot(req *raft.InstallSnapshotRequest, body io.Reader, install func() error) error
}

// Transport implements raft.Transport and raft.WithPreVote.
type Transport struct {
	id      string
	network *peer.Network
	node    Node
	rpcs    chan raft.RPC
	ctx     context.Context
	cancel  context.CancelFunc
	wg      sync.WaitGroup

	// heartbeats holds one that was answered and that Raft has yet to see.
	heartbeats chan *raft.AppendEntriesRequest
	// heartbeatSince is set while one waits for Raft's main loop.
	heartbeatSince atomic.Pointer[time.Time]
	// appending holds a token while the log may change, which keeps it still
	// between deciding on a snapshot and installing it.
	appending chan struct{}
	// incoming is the stream that last began to bring a snapshot.
	incoming atomic.Pointer[peer.Stream]

	mu        sync.Mutex
	followers map[string]*follower
	committed entryID
	// noticeTimer runs from the latest commit.
	noticeTimer *time.Timer
}

type entryID struct{ index, term uint64 }

var errClosed = errors.New("this node is shutting down")

// New returns the Transport of the node with this ID. Route the network's Raft
// calls to [Transport.Handle], and its streams to [Transport.HandleStream].
func New(id string, network *peer.Network, node Node) *Transport {
	t := &Transport{
		id: id, network: network, node: node,
		rpcs:       make(chan raft.RPC),
		heartbeats: make(chan *raft.AppendEntriesRequest, 1),
		appending:  make(chan struct{}, 1),
		followers:  map[string]*follower{},
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.noticeTimer = time.AfterFunc(noticeDelay, t.notifyAll)
	t.wg.Go(t.passHeartbeats)
	return t
}

// Stop ends every call, so that Raft's shutdown waits for none.
func (t *Transport) Stop() {
	t.mu.Lock()
	t.cancel()
	t.mu.Unlock()
	t.wg.Wait()
}

// Consumer implements raft.Transport.
func (t *Transport) Consumer() <-chan raft.RPC { return t.rpcs }

// LocalAddr implements raft.Transport.
func (t *Transport) LocalAddr() raft.ServerAddress { return raft.ServerAddress(t.id) }

// EncodePeer implements raft.Transport.
func (t *Transport) EncodePeer(id raft.ServerID, _ raft.ServerAddress) []byte { return []byte(id) }

// DecodePeer implements raft.Transport.
func (t *Transport) DecodePeer(id []byte) raft.ServerAddress { return raft.ServerAddress(id) }

// SetHeartbeatHandler ignores the handler, which would change Raft's term and
// role behind the back of its main loop.
func (t *Transport) SetHeartbeatHandler(func(raft.RPC)) {}

// AppendEntriesPipeline refuses, because Raft's pipeline can deadlock.
func (t *Transport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

func (t *Transport) target(id raft.ServerID, address raft.ServerAddress) peer.Target {
	return peer.Target{ID: string(id), Address: t.node.Address(address)}
}

// call drops the connections to a member that does not answer in time: after a
// partition, TCP can take minutes to try them again.
func (t *Transport) call(to peer.Target, lane peer.Lane, kind peer.Kind, parts ...[]byte) ([]byte, error) {
	timeout := controlTimeout
	if lane == peer.Replication {
		timeout = appendTimeout
	}
	ctx, cancel := context.WithTimeout(t.ctx, timeout)
	defer cancel()
	reply, err := t.network.Call(ctx, to, lane, kind, parts...)
	if err != nil && ctx.Err() != nil {
		t.network.DropAll(to.ID)
	}
	return reply, err
}

// AskTerm returns a member's current term, as of some moment during the call.
func (t *Transport) AskTerm(ctx context.Context, to peer.Target) (uint64, error) {
	reply, err := t.network.Call(ctx, to, peer.Control, peer.KindTerm)
	if err != nil {
		return 0, err
	}
	if len(reply) != 8 {
		return 0, errMalformed
	}
	return binary.BigEndian.Uint64(reply), nil
}
