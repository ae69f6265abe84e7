package replica

import (
	"errors"
	"slices"
	"strings"
	"syscall"

	"github.com/logd/logd/internal/store"
)

// LocalStatus is [Replica.Status] without asking anyone, so it answers at once. Its
// members have no figures.
func (r *Replica) LocalStatus() Status {
	self := r.self()
	s := Status{ClusterID: self.Cluster, Name: self.Name, ID: self.ID}
	leader := r.reign.Load().leader
	for _, m := range r.members() {
		if s.Members = append(s.Members, MemberStatus{Member: m}); m.ID == leader && r.ctx.Err() == nil {
			s.Leader = m.Name
		}
	}
	slices.SortFunc(s.Members, func(a, b MemberStatus) int { return strings.Compare(a.Name, b.Name) })
	return s
}

// ReadFailed stops the node after its store could not be read, unless all that
// was lacking is memory or a file descriptor.
func (r *Replica) ReadFailed(err error) {
	if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.ENOMEM) {
		r.cfg.Logger.Error("cannot read the store just now", "error", err)
		return
	}
	_ = r.applier.withStore(func(db *store.DB) error { // A node without one has stopped already.
		r.stop(damaged(db.Dir(), err))
		return nil
	})
}

// Fail stops the node, with reason as its [Replica.Err].
func (r *Replica) Fail(reason error) { r.stop(reason) }
