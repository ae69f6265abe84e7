package cold

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/archive/bucket"
	"github.com/logd/logd/log"
)

// Node is the leader, as a [Mover] and a [Collector] use it.
type Node interface {
	// Term returns the term that this node leads, once it has found the mark's folder to be this
	// cluster's own. Otherwise it returns 0.
	Term() uint64
	// Barrier writes an entry, and returns once this node has applied it. No command that this node
	// proposed earlier is then still in doubt.
	Barrier(context.Context) error
	// Read calls fn with the latest state, and again if cold records had to be fetched.
	Read(ctx context.Context, fn func(*fsm.View) error) error
	// Clock returns the cluster's time as the next entry will find it.
	Clock(*fsm.View) *log.Timeline
	// CheckShared fails if some member answers that it cannot read an object, or if no majority has.
	CheckShared(ctx context.Context, key string) error
	// PutSegment and FillCopies return once this node has applied the command.
	PutSegment(context.Context, *command.PutSegment) error
	FillCopies(context.Context, *command.FillCopies) error
}

// Mover keeps topics within their local limits, and their segments free of erased records. After a
// restore it copies the ancestor's segments, which that cluster may delete or lose.
type Mover struct {
	Node   Node
	Bucket bucket.Bucket
	// Archive is the bucket's URL.
	Archive string

	// uploading is held from the plan of some segments until they are listed or given up.
	uploading sync.Mutex
	// adopted has, for each topic, a position through which all segments are in the folder adoptedInto.
	adopted     map[log.TopicID]api.Position
	adoptedInto string
	// notedIn is the folder that has the notes of the borrowed segments.
	notedIn string
	// sharedIn is the last term in which the other members were found to read this bucket.
	sharedIn uint64
}

// upload is a segment to write: a new one, or a rewrite of an old one with the records that are held.
type upload struct {
	draft *log.SegmentDraft
	old   log.Segment
	held  []api.Position
	err   error
}

// Round does some of each topic's work, and reports whether it did any. One topic's failure does not
// hold up the others.
func (m *Mover) Round(ctx context.Context) (worked bool, failure error) {
	if err := m.noteBorrowed(ctx); err != nil {
		return false, err // A segment that was copied first would be in no note.
	}
	var topics []log.TopicID
	failure = m.Node.Read(ctx, func(v *fsm.View) error {
		for _, t := range v.All() {
			if t.LocalMaxAge != 0 || t.LocalMaxBytes != 0 || t.Cold.Through > t.RemovedThrough {
				topics = append(topics, t.ID)
			}
		}
		return nil
	})
	for _, id := range topics {
		for _, step := range []func(context.Context, log.TopicID) (bool, error){m.fillCopies, m.putSegments} {
			did, err := step(ctx, id)
			worked, failure = worked || did, cmp.Or(failure, err)
		}
	}
	return worked, failure
}

// readTopic calls fn, unless the topic has been deleted.
func (m *Mover) readTopic(ctx context.Context, id log.TopicID, fn func(*fsm.View, *log.Topic)) error {
	return m.Node.Read(ctx, func(v *fsm.View) error {
		if t := v.Topic(id); t != nil {
			fn(v, t)
		}
		return nil
	})
}

func (m *Mover) fillCopies(ctx context.Context, id log.TopicID) (did bool, err error) {
	var req *command.FillCopies
	if err := m.readTopic(ctx, id, func(v *fsm.View, t *log.Topic) { req = v.PlanFill(t) }); err != nil || req == nil {
		return false, err
	}
	err = m.Node.FillCopies(ctx, req)
	return err == nil, err
}

func (m *Mover) putSegments(ctx context.Context, id log.TopicID) (did bool, failure error) {
	m.uploading.Lock()
	defer m.uploading.Unlock()
	var home string
	var uploads []*upload
	term := m.Node.Term()
	err := m.readTopic(ctx, id, func(v *fsm.View, t *log.Topic) {
		home = v.Archive.Mark.Folder
		uploads = m.plan(v, t, home)
	})
	if err != nil || term == 0 || len(uploads) == 0 {
		return false, err
	}
	if err := m.checkShared(ctx, home, term); err != nil {
		return false, err
	}
	var running sync.WaitGroup
	for _, u := range uploads {
		running.Go(func() { u.err = m.write(ctx, home, id, u) })
	}
	running.Wait()

	gap := false // New segments can be listed only in order.
	for _, u := range uploads {
		isNew := u.old.Object == ""
		if u.err == nil && (!isNew || !gap) {
			req := fsm.SegmentCommand(id, u.draft.Segment)
			req.Term, req.Archive, req.Replaces = term, m.Archive, u.old.Object
			u.err = m.Node.PutSegment(ctx, req)
			did = did || u.err == nil
		}
		if gap = gap || isNew && u.err != nil; !errors.Is(u.err, api.ErrConflict) { // The next round plans afresh.
			failure = cmp.Or(failure, u.err)
		}
	}
	return did, failure
}

// checkShared has the members read an object, once in each term. A bucket that only the leader
// reaches, such as a directory on its own disk, would hold the only copy of what moves there.
func (m *Mover) checkShared(ctx context.Context, home string, term uint64) error {
	if m.sharedIn == term {
		return nil
	}
	key := probeFolder(home) + rand.Text()
	if err := put(ctx, m.Bucket, key, []byte(key)); err != nil {
		return err
	}
	err := m.Node.CheckShared(ctx, key)
	if _ = remove(ctx, m.Bucket, key); err == nil { // A probe that stays does no harm.
		m.sharedIn = term
	}
	return err
}

// ReadProbe is a member's part in [Node.CheckShared]. The bucket is nil on a node without an archive.
func ReadProbe(ctx context.Context, b bucket.Bucket, key string) error {
	if b == nil {
		return errors.New("it has no archive")
	}
	_, err := readNote(ctx, b, key)
	return err
}

func (m *Mover) plan(v *fsm.View, t *log.Topic, home string) (uploads []*upload) {
	rewrite := func(s log.Segment) (room bool) {
		if !slices.ContainsFunc(uploads, func(u *upload) bool { return u.old == s }) {
			uploads = append(uploads, &upload{old: s, held: v.HeldIn(t, s)})
		}
		return len(uploads) < maxUploads/2
	}
	for s := range v.StaleSegments(t) {
		if !rewrite(s) {
			break
		}
	}
	if mayBorrow(v, home) {
		if m.adoptedInto != home {
			m.adopted, m.adoptedInto = map[log.TopicID]api.Position{}, home
		}
		scanned, allOwn := 0, true
		for s := range v.Segments(t, max(m.adopted[t.ID], t.RemovedThrough)) {
			own := folderOf(s.Object) == home
			if allOwn = allOwn && own; allOwn {
				m.adopted[t.ID] = s.Through
			}
			if scanned++; !own && !rewrite(s) || scanned == maxAdoptionScan {
				break
			}
		}
	}
	for _, d := range v.DueSegments(t, m.Node.Clock(v), maxUploads-len(uploads)) {
		uploads = append(uploads, &upload{draft: d})
	}
	return uploads
}

// write uploads a segment, and reads it back. What it leaves behind after a failure is an orphan.
func (m *Mover) write(ctx context.Context, home string, topic log.TopicID, u *upload) error {
	if u.draft == nil {
		var data *log.SegmentData
		var err error
		if len(u.held) > 0 {
			if data, err = download(ctx, m.Bucket, u.old); err != nil {
				return err
			}
		}
		if u.draft, err = data.Rewrite(u.old, u.held); err != nil || len(u.held) == 0 {
			return err
		}
	}
	object, err := u.draft.Encode()
	if err != nil {
		return err
	}
	u.draft.Object = newSegmentKey(home, topic, u.draft.Through)
	if err := put(ctx, m.Bucket, u.draft.Object, object); err != nil {
		return err
	}
	_, err = download(ctx, m.Bucket, u.draft.Segment)
	return err
}
