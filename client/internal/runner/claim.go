package runner

import (
	"context"
	"fmt"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
)

// distrustSink notes that the sink's own checkpoints may have moved without the
// cluster's.
func (l *lane) distrustSink() {
	l.in.mu.Lock()
	defer l.in.mu.Unlock()
	l.claimed = false
}

// claim aligns the sink's own checkpoints with the cluster's, if that is needed,
// and reports whether the queue is still good.
func (l *lane) claim() bool {
	in := l.in
	in.mu.Lock()
	if !l.unclaimed() {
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
		l.trouble(leases[i-1], fmt.Errorf("claim partition %d of %s: %w", leases[i-1].Partition, leases[i-1].Topic, err))
		return false
	}

	in.mu.Lock()
	defer in.mu.Unlock()
	l.claimed, l.everClaimed = true, true
	same := true
	for i, row := range rows {
		same = same && row.Position == l.leases[i].From
		if row.Position > l.leases[i].From {
			l.failures = 0 // The page that seemed to fail has been applied.
		}
		l.leases[i].From = row.Position
	}
	return same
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
	err = in.Sink.Claim(ctx, Claim{
		Consumer: in.key, History: l.history, Generation: l.generation, Lease: lease, Lineage: l.lineage,
		Align: func(ctx context.Context, row Row) (Row, error) {
			reply, err := wire.Align.Call(ctx, in.Conn, &wire.AlignRequest{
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

// followedBy returns [Page.Follows].
func (l *lane) followedBy(p *Page) (leases []api.Lease) {
	if !l.splits || l.in.Sink.Claim == nil {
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
