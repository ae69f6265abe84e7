package consumers

import (
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/log"
	"github.com/logd/logd/partitions"
)

// Token is the decoded form of a lease or a receipt.
type Token struct {
	Consumer ID
	// Index is a lease's slot, or a receipt's position.
	Index uint64
	// Serial is a lease's epoch, or a receipt's number.
	Serial uint64
}

// TokenKind tells leases from receipts.
type TokenKind byte

// Token kinds share one numbering with cursors, which use 1.
const (
	LeaseToken   TokenKind = 2
	ReceiptToken TokenKind = 3
)

func (env *Env) historySum() uint64 { return uint64(crc32.ChecksumIEEE([]byte(env.History))) }

// EncodeToken returns a token's text.
func (env *Env) EncodeToken(kind TokenKind, t Token) string {
	b := make([]byte, 0, 32)
	for _, n := range [...]uint64{env.historySum(), uint64(t.Consumer), t.Index, t.Serial} {
		b = binary.AppendUvarint(b, n)
	}
	return encoded.SealToken(byte(kind), b)
}

// DecodeToken parses a token's text. A token from another history decodes as the zero Token,
// which matches no consumer.
func (env *Env) DecodeToken(kind TokenKind, text string) (Token, *api.Error) {
	d := encoded.OpenToken(byte(kind), text)
	history, t := d.Uint(), Token{ID(d.Uint()), d.Uint(), d.Uint()}
	switch {
	case !d.Done() && kind == LeaseToken:
		return t, validate.Invalid("lease", "%.80q is not a lease; pass one from a poll, unchanged", text)
	case !d.Done():
		return t, validate.Invalid("receipts", "%.80q is not a receipt; pass one from a delivery, unchanged", text)
	case history != env.historySum():
		return Token{}, nil
	}
	return t, nil
}

// Fenced returns the error for leases and receipts that are no longer valid.
func Fenced(leases, receipts []string) *api.Error {
	err := api.ErrFenced.Errorf("a lease has lapsed, moved or been reset (%d in all); drop its work and poll again", len(leases))
	if len(leases) == 0 {
		err = api.ErrFenced.Errorf("a delivery was settled already or has timed out (%d in all); drop its work", len(receipts))
	}
	err.Leases, err.Receipts = leases, receipts
	return err
}

// Holds reports whether a token names a current lease.
func (c *Consumer) Holds(t Token) bool {
	if t.Consumer != c.ID || t.Index >= uint64(len(c.Group.Leases)) {
		return false
	}
	l := c.Group.Leases[t.Index]
	return l.Owner != 0 && uint64(l.Epoch) == t.Serial
}

// leasedSlot returns the slot that a lease token is for, or a fenced error.
func (c *Consumer) leasedSlot(env *Env, text string) (SlotRef, *api.Error) {
	t, err := env.DecodeToken(LeaseToken, text)
	if err != nil {
		return SlotRef{}, err
	}
	if !c.Holds(t) {
		return SlotRef{}, Fenced([]string{text}, nil)
	}
	return c.slotRef(env, int(t.Index)), nil
}

// TableForLease returns the topic that a table's name refers to for the holder of a lease.
// During a rebuild that is the hidden table.
func (cat *Catalog) TableForLease(env *Env, lease string, table *log.Topic) (*log.Topic, *api.Error) {
	t, err := env.DecodeToken(LeaseToken, lease)
	if err != nil {
		return nil, err
	}
	c := cat.Get(t.Consumer)
	if c == nil || !c.Holds(t) {
		return nil, Fenced([]string{lease}, nil)
	}
	return c.WriteTarget(env, table), nil
}

// Member returns the instance with this name, or a fenced error.
func (c *Consumer) Member(name string) (*partitions.Instance, *api.Error) {
	if in := c.Group.Named(name); in != nil {
		return in, nil
	}
	return nil, api.ErrFenced.Errorf("instance %q is not, or no longer, a member of %s, and holds no lease; poll to join", name, c.Key)
}

// ownedSlots returns an instance and the slots of the leases. It refuses if the instance does
// not own all of them.
func (c *Consumer) ownedSlots(env *Env, name string, leases []api.Lease) (*partitions.Instance, []int, *api.Error) {
	in, notMember := c.Member(name)
	var slots []int
	var lost []string
	for _, l := range leases {
		t, err := env.DecodeToken(LeaseToken, l.Token)
		switch {
		case err != nil:
			return nil, nil, err
		case in != nil && c.Holds(t) && c.Group.Leases[t.Index].Owner == in.ID:
			slots = append(slots, int(t.Index))
		default:
			lost = append(lost, l.Token)
		}
	}
	switch {
	case notMember != nil:
		notMember.Leases = lost
		return nil, nil, notMember
	case lost != nil:
		return nil, nil, Fenced(lost, nil)
	}
	return in, slots, nil
}

// noteProgress renews both deadlines of an instance that has polled or committed.
func (c *Consumer) noteProgress(env *Env, in *partitions.Instance) {
	in.Renew(env.Now)
	in.PollBy = env.Now.Add(c.Settings.MaxPollInterval)
}

// Heartbeat renews an instance.
func (c *Consumer) Heartbeat(env *Env, req *command.Heartbeat) *api.Error {
	in, _, err := c.ownedSlots(env, req.Instance, req.Leases)
	if err == nil {
		in.Renew(env.Now)
	}
	return err
}

// Release gives leases back.
func (c *Consumer) Release(env *Env, req *command.Release) *api.Error {
	in, slots, err := c.ownedSlots(env, req.Instance, req.Leases)
	if err != nil {
		return err
	}
	in.Renew(env.Now)
	// A single owner's leases are granted together, and released together.
	all := len(slots) == 0 || c.Group.Leases[slots[0]].SingleOwner
	for i := range c.Group.Leases {
		if l := &c.Group.Leases[i]; all && l.Owner == in.ID {
			l.Release()
		}
	}
	for _, i := range slots {
		c.Group.Leases[i].Release()
	}
	return nil
}

// Departure records an instance that left, so that a delayed poll does not make it rejoin.
type Departure struct {
	Instance string `json:"instance"`
	Sequence uint64 `json:"sequence"`
}

// Leave removes an instance, if it is a member.
func (c *Consumer) Leave(req *command.Leave) {
	c.forgetNonMembers(func(s NonMember) bool { return s.Instance == req.Instance })
	sequence := req.Sequence
	if in := c.Group.Named(req.Instance); in != nil {
		if sequence != 0 && sequence < in.Sequence {
			return // It has polled since.
		}
		sequence = cmp.Or(sequence, in.Sequence)
		c.Group.Drop(in.ID, false)
	}
	if d := (Departure{req.Instance, sequence}); sequence != 0 && !slices.Contains(c.Departed, d) {
		c.Departed = keepLast(c.Departed, d, keptDeparted)
	}
}

// Expire does the work that is due: it drops silent instances, takes back overdue leases, and
// ends back-offs and holds.
func (c *Consumer) Expire(env *Env) {
	c.eraseSome(env)
	if c.OldLeasesUntil.Due(env.Now) {
		c.OldLeasesUntil = 0
	}
	c.forgetNonMembers(func(s NonMember) bool { return s.Until.Due(env.Now) })
	if c.Hold.Until.Due(env.Now) {
		c.Hold = Hold{}
	}
	for _, in := range slices.Clone(c.Group.Instances) {
		if in.Deadline().Due(env.Now) {
			c.dropLostInstance(env, in)
		}
	}
	for p := range c.SlotRefs(env) {
		if p.Lease.RevokeBy.Due(env.Now) {
			p.Lease.Release()
		}
		if p.Failure.RetryAt.Due(env.Now) {
			p.Failure.RetryAt = 0
		}
	}
}

// DropLeases drops every instance and delivery, when a restore starts a new history.
func (c *Consumer) DropLeases() {
	c.Group = partitions.Group{Leases: make([]partitions.Lease, len(c.Slots))}
	for i := range c.Jobs {
		c.Jobs[i].Withdraw()
	}
}
