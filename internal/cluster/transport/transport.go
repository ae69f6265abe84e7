// Package transport carries Raft's messages over a [peer.Network].
//
// It also works around hashicorp/raft's unsafe and slow paths:
//
//   - Only Raft's main loop handles a message, never a network goroutine.
//   - Appends are never pipelined.
//   - A message's commit index never exceeds the entries that the message verifies.
//   - Followers sync an entry while the leader does, not after it.
//   - Followers learn of a commit promptly, even if no append follows.
//   - A snapshot reaches Raft only when it is on disk, verified, and still needed.
//   - A member's Raft address is its ID, so a vote goes to a node and never to whichever
//     process has a network address.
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
	"golang.org/x/sync/semaphore"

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

// Report is the status that nodes attach to every append and vote. Its field names are
// part of the protocol.
type Report struct {
	// Clock is the sender's wall clock, in Unix milliseconds.
	Clock int64
	// Applied is the last entry that its state machine has applied.
	Applied uint64
	// LowDisk names a member that is short of space. A reply can name only its sender, and
	// a leader's request can name any member.
	LowDisk string
	// Acknowledged, in a leader's request, is the last entry that the receiver has
	// acknowledged.
	Acknowledged uint64
	// Held is from [Node.Acknowledgements]. Only heartbeats and votes carry it.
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
	// OnLeaderReport takes the report of the leader of a term. An error refuses the
	// message.
	OnLeaderReport(term uint64, report Report) error
	// Acknowledgements encodes the last committed entry that each member is known to have
	// stored, and AcknowledgedBy returns one member's. MergeAcknowledgements takes another
	// node's encoding, or "". An error from it refuses the message.
	Acknowledgements() string
	AcknowledgedBy(id string) uint64
	MergeAcknowledgements(held string) error
	// MayVoteFor reports whether Raft may be asked to vote for a candidate, which may be
	// this node.
	MayVoteFor(candidate string, b LogPosition, preVote bool) bool
	// AnyVoter returns the ID of any voter in this node's configuration.
	AnyVoter() string
	// SnapshotIndex returns the index of this node's snapshot.
	SnapshotIndex() uint64
	// AwaitApplyBacklog blocks while too many entries are waiting to be applied.
	AwaitApplyBacklog(context.Context) error
	// ReceiveSnapshot stores and verifies body, and then calls install. During install,
	// Raft may restore an empty snapshot that stands for body. Concurrent calls run one at
	// a time.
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

	// heartbeats holds a heartbeat that was answered, and that Raft has not seen yet.
	heartbeats chan *raft.AppendEntriesRequest
	// heartbeatSince is set while a heartbeat waits for Raft's main loop.
	heartbeatSince atomic.Pointer[time.Time]
	// changingLog is held while a message may change the log, so that the log cannot
	// change between the decision to install a snapshot and the install. A waiter gives up
	// when its connection ends, so retries do not pile up behind a disk that hangs.
	changingLog *semaphore.Weighted
	// incoming is the stream of the latest snapshot transfer.
	incoming atomic.Pointer[peer.Stream]

	mu        sync.Mutex
	followers map[string]*follower
	committed entryID
	// noticeTimer fires noticeDelay after the latest commit.
	noticeTimer *time.Timer
}

type entryID struct{ index, term uint64 }

var errClosed = errors.New("this node is shutting down")

// New returns the Transport of the node with this ID. Route the network's Raft
// calls to [Transport.Handle], and its streams to [Transport.HandleStream].
func New(id string, network *peer.Network, node Node) *Transport {
	t := &Transport{
		id: id, network: network, node: node,
		rpcs:        make(chan raft.RPC),
		heartbeats:  make(chan *raft.AppendEntriesRequest, 1),
		changingLog: semaphore.NewWeighted(1),
		followers:   map[string]*follower{},
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.noticeTimer = time.AfterFunc(noticeDelay, t.notifyAll)
	t.wg.Go(t.deliverHeartbeats)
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

// SetHeartbeatHandler ignores the handler, which would change Raft's term and role
// concurrently with its main loop.
func (t *Transport) SetHeartbeatHandler(func(raft.RPC)) {}

// AppendEntriesPipeline refuses, because Raft's pipeline can deadlock.
func (t *Transport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

func (t *Transport) target(id raft.ServerID, address raft.ServerAddress) peer.Target {
	return peer.Target{ID: string(id), Address: t.node.Address(address)}
}

// call makes a call with its lane's timeout. After a timeout it drops all connections to
// the member, because after a partition TCP can take minutes to retransmit on them.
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
