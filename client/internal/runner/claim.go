package runner

import (
	"context"
	"fmt"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
)

// invalidateClaim notes that the database's checkpoints may differ from the cluster's.
func (l *lane) invalidateClaim() {
	l.in.mu.Lock()
	defer l.in.mu.Unlock()
	l.claimed = false
}

// claim aligns the database's checkpoints with the cluster's, if they may differ, and
// reports whether the queue is still valid.
func (l *lane) claim() (queueValid bool) {
	in := l.in
	in.mu.Lock()
	if !l.needsClaim() {
		in.mu.Unlock()
		return true
	}
	leases := slices.Clone(l.leases)
	in.mu.Unlock()

	select {
	case in.slots <- struct{}{}:
	case <-l.ctx.Done():
		return false
	}
	rows := make([]Row, len(leases))
	var err error
	var i int
	for ; i < len(leases) && err == nil; i++ {
		rows[i], err = l.claimOne(leases[i])
	}
	<-in.slots
	if err != nil {
		l.failWithoutRecord(leases[i-1], fmt.Errorf("claim partition %d of %s: %w", leases[i-1].Partition, leases[i-1].Topic, err))
		return false
	}

	in.mu.Lock()
	defer in.mu.Unlock()
	l.claimed, l.everClaimed = true, true
	queueValid = true
	for i, row := range rows {
		queueValid = queueValid && row.Position == l.leases[i].From
		if row.Position > l.leases[i].From {
			l.failures = 0 // The database did commit the page that seemed to fail.
		}
		l.leases[i].From = row.Position
	}
	return queueValid
}

func (l *lane) claimOne(lease api.Lease) (aligned Row, err error) {
	in := l.in
	if err := in.checkStore(); err != nil {
		return Row{}, err
	}
	defer Recover(in.Log, &err)
	ctx, cancel := context.WithTimeout(l.ctx, in.PageTimeout)
	defer cancel()
	aligned = Row{l.history, lease.Revision, lease.From}
	err = in.sink.db.Claim(ctx, Claim{
		Consumer: in.key, History: l.history, Generation: l.generation, Lease: lease, Lineage: l.lineage,
		Align: func(ctx context.Context, row Row) (Row, error) {
			reply, err := wire.Align.Call(ctx, in.Coordinator, &wire.AlignRequest{
				ConsumerKey: in.key, Lease: lease.Token, History: row.History, Revision: row.Revision, Position: row.Position,
			})
			if err != nil {
				return Row{}, err
			}
			aligned = Row(*reply)
			return aligned, nil
		},
	})
	return aligned, err
}

// leasesFollowedBy returns [Page.Follows]. It leaves out other partitions of a single lease's
// topic, since those hold other keys.
func (l *lane) leasesFollowedBy(p *Page) (leases []api.Lease) {
	if !l.canSplit || l.in.sink.db == nil {
		return nil
	}
	l.in.mu.Lock()
	defer l.in.mu.Unlock()
	for _, other := range l.leases {
		if other.From > 0 && (len(p.Leases) > 1 || other.Topic != p.Leases[0].Topic) {
			leases = append(leases, other)
		}
	}
	return leases
}
