package client

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

const (
	// snapshotEvery is how many events a load must fold before it stores a snapshot. It bounds
	// the cost of the next load, for one more write in so many.
	snapshotEvery = 32
	// snapshotTimeout bounds how long a load waits for a write that it does not need.
	snapshotTimeout = 2 * time.Second
)

// errStaleSnapshot says that a snapshot's record is gone.
var errStaleSnapshot = errors.New("the snapshot is stale")

// aggregateLoad is one load of one key.
type aggregateLoad[S any] struct {
	*Aggregate[S]
	tx        *Tx
	key       string
	upcasters *upcasters

	state S
	// version is the position of the last stored event in state.
	version api.Position
}

func (l *aggregateLoad[S]) run(ctx context.Context) error {
	if l.cfg.PartialHistory {
		return l.foldFrom(ctx, api.Earliest())
	}
	if err := l.restoreSnapshot(ctx); err != nil {
		return err
	}
	if l.version != 0 {
		if err := l.foldFrom(ctx, api.From(l.version)); !errors.Is(err, errStaleSnapshot) {
			return err
		}
	}
	l.state, l.version = *new(S), 0
	err := l.foldFrom(ctx, api.After(0)) // Unlike Earliest, this fails if records have been removed.
	if errors.Is(err, api.ErrHistoryMissing) {
		return fmt.Errorf("its first events may be gone, and PartialHistory is not set: %w", err)
	}
	return err
}

// foldFrom folds the key's events into the state. If that is a snapshot, the read must begin
// with the snapshot's own record. Positions are never reused, so finding it there proves that the
// snapshot belongs to the history being read, however stale the node that supplied it.
func (l *aggregateLoad[S]) foldFrom(ctx context.Context, start api.Start) error {
	proven, unsaved := l.version == 0, 0
	save := func() {
		if unsaved >= snapshotEvery && !l.cfg.PartialHistory {
			l.saveSnapshot(ctx)
		}
		unsaved = 0
	}
	for r, err := range l.tx.Read(ctx, Query{Topic: l.cfg.Topic, Key: l.key, Start: start}) {
		switch {
		case err != nil:
			return err
		case !proven && r.Position != l.version:
			return errStaleSnapshot
		case !proven:
			proven = true
			continue
		case r.Position == 0: // The transaction's own events come last, and may never be committed.
			save()
		default:
			l.version = r.Position
			unsaved++
		}
		if err := l.fold(&l.state, r, l.upcasters); err != nil {
			return fmt.Errorf("fold record %d: %w", r.Position, err)
		}
	}
	if !proven {
		return errStaleSnapshot
	}
	save()
	return nil
}

// foldID names the fold by its Version, and by all that can be seen of its code.
func (l *aggregateLoad[S]) foldID() wire.Fold {
	code := fmt.Appendf(nil, "%s %q", l.shape, slices.Sorted(maps.Keys(l.folds)))
	for _, old := range l.upcasters.oldTypes() {
		if to, found := l.upcasters.target(old, l.hasFold); found && to != old {
			code = fmt.Appendf(code, " %q>%q", old, l.upcasters.byOldType[old].to)
		}
	}
	sum := sha256.Sum256(code)
	return wire.Fold{Topic: l.cfg.Topic, Name: l.name, Version: fmt.Sprintf("v%d-%x", l.cfg.Version, sum[:8])}
}

// restoreSnapshot sets the state and version, if there is a snapshot that the transaction can use.
func (l *aggregateLoad[S]) restoreSnapshot(ctx context.Context) error {
	req := wire.KeySnapshotRequest{Fold: l.foldID(), Key: l.key, Freshness: wire.Freshness{Consistency: api.Connected}}
	snapshot, err := value(wire.GetKeySnapshot.Call(ctx, l.tx.client.conn(), &req))
	if errors.Is(err, api.ErrWrongState) || rpc.IsRetryable(err) {
		return err
	}
	// Any other refusal comes from a node that is behind or too old, or the read will repeat it.
	if head := l.tx.head.Load(); head != nil && *head < snapshot.Position {
		return nil
	}
	if snapshot.Position != 0 && json.Unmarshal([]byte(snapshot.State), &l.state) == nil {
		l.version = snapshot.Position
	}
	return nil
}

// saveSnapshot stores the state. A failure costs only speed.
func (l *aggregateLoad[S]) saveSnapshot(ctx context.Context) {
	if l.readOnly.Load() {
		return
	}
	data, err := encodeExactly(&l.state)
	if err != nil {
		l.warnOnce.Do(func() {
			l.client.conn().Logger().Warn("an aggregate's state cannot be kept as a snapshot, so its loads will slow down", "aggregate", l.name, "error", err)
		})
		return
	}
	ctx, cancel := context.WithTimeout(ctx, snapshotTimeout)
	defer cancel()
	req := wire.PutKeySnapshotRequest{Fold: l.foldID(), KeySnapshot: wire.KeySnapshot{Position: l.version, State: string(data)}}
	if _, err := wire.PutKeySnapshot.Call(ctx, l.tx.client.conn(), &req); errors.Is(err, api.ErrForbidden) {
		l.readOnly.Store(true)
	}
}
