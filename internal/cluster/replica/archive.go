package replica

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/peer"
	"github.com/logd/logd/internal/cluster/snapshot"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/sys/wait"
)

const (
	// archiveWait is how long a purge waits for the archive to take the entries that it would erase.
	archiveWait = 15 * time.Second
	// maxUnarchivedEntries bounds the memory for a log of small entries, which take 16 bytes each.
	maxUnarchivedEntries = 10_000_000
	// A member sends entries until it has fetchBytes, and has fetchTimeout to do so.
	fetchBytes   = 4 << 20
	fetchTimeout = 30 * time.Second
)

// Entry is a committed entry. Raft's own have no data. Do not change the data.
type Entry struct {
	Index, Term uint64
	Data        []byte
}

// AppliedEntry returns an entry that this node has applied, unless its log has dropped it.
func (r *Replica) AppliedEntry(index uint64) (e Entry, held bool) {
	log, err := r.dir.Log.Read(index) // It reports its own failures.
	if log.Type != raft.LogCommand {
		log.Data = nil
	}
	return Entry{index, log.Term, log.Data}, err == nil
}

// FetchEntries returns some committed entries from an index on, out of a follower's log. It returns
// none if every follower that is up lacks that entry. Every member must support format 2.
func (r *Replica) FetchEntries(ctx context.Context, first uint64) (_ []Entry, failure error) {
	var up, silent []Member
	for _, m := range r.members() {
		if !r.isResponsive(m.ID) {
			silent = append(silent, m)
		} else if m.ID != r.id {
			up = append(up, m)
		}
	}
	for i, m := range append(up, silent...) {
		if entries, err := r.fetchFrom(ctx, m, first); len(entries) > 0 {
			return entries, nil
		} else if err != nil && i < len(up) {
			failure = fmt.Errorf("fetch entry %d from %s: %w", first, m.Name, err)
		}
	}
	return nil, failure
}

func (r *Replica) fetchFrom(ctx context.Context, m Member, first uint64) (entries []Entry, _ error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	reply, err := r.network.Call(ctx, m.Target(), peer.Questions, peer.KindEntries, binary.AppendUvarint(nil, first))
	if err != nil {
		return nil, err
	}
	for in := (encoded.Decoder{Rest: reply}); len(in.Rest) > 0; {
		entries = append(entries, Entry{Index: first + uint64(len(entries)), Term: in.Uint(), Data: in.Bytes()})
		if in.Bad {
			return nil, errMalformedReply
		}
	}
	return entries, nil
}

func (r *Replica) answerEntries(ctx context.Context, question []byte) ([][]byte, error) {
	first, _ := binary.Uvarint(question)
	if _, held := r.AppliedEntry(first); !held {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, r.cfg.LeaderWait)
	defer cancel()
	if err := r.WaitApplied(ctx, first); err != nil {
		return nil, err
	}
	var reply []byte
	for index, last := first, r.applier.position().Index; index <= last && len(reply) < fetchBytes; index++ {
		e, held := r.AppliedEntry(index)
		if !held {
			break
		}
		reply = encoded.AppendBytes(binary.AppendUvarint(reply, e.Term), e.Data)
	}
	return [][]byte{reply}, nil
}

// LogBytesAfter returns the size of the entries after an index.
func (r *Replica) LogBytesAfter(index uint64) int64 { return r.dir.Log.BytesAfter(index) }

// OpenBase returns a checkpoint to which the later entries can be applied. A backup will not do,
// because it may lack the request results. Close the checkpoint before the Replica.
func (r *Replica) OpenBase(ctx context.Context) (*snapshot.Checkpoint, error) {
	checkpoint, err := r.checkpoint(ctx, false)
	if err != nil {
		return nil, err
	}
	if err := r.WaitApplied(ctx, checkpoint.Applied.Index); err != nil {
		_ = checkpoint.Close()
		return nil, err
	}
	return checkpoint, nil
}

// firstUnarchived returns the first entry that the archive needs. A log that begins later is kept
// all the same, since another member may have the rest, and after a restart the mark may be an old one.
func (r *Replica) firstUnarchived() uint64 {
	if r.cfg.Archived != nil {
		if through := r.cfg.Archived(); through != 0 {
			return through + 1
		}
	}
	return math.MaxUint64
}

// keptForArchive is firstUnarchived, but gives up before the log could fill the disk and stop writes.
func (r *Replica) keptForArchive() uint64 {
	first, last := r.dir.Log.Bounds()
	first = max(first, r.firstUnarchived())
	if first <= last && (last-first > maxUnarchivedEntries || r.dir.Log.BytesAfter(first-1) > r.cfg.MaxLogBytes || r.disk.lacks(2*r.cfg.MinFreeBytes)) {
		return math.MaxUint64
	}
	return first
}

// awaitArchived waits a little for the archive to have the entries through an index.
func (r *Replica) awaitArchived(ctx context.Context, index uint64) error {
	ctx, cancel := context.WithTimeout(ctx, archiveWait)
	defer cancel()
	for r.firstUnarchived() <= index {
		if wait.For(ctx, checkInterval) != nil {
			return fmt.Errorf("the Raft log must keep entry %d until it is archived; see `logd archive status`", index)
		}
	}
	return nil
}
