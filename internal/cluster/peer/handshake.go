package peer

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"
)

const (
	// protocol is the version of the frames and of the messages in them.
	protocol = 1
	// helloTimeout bounds dialling, the TLS handshake and the exchange of hellos together.
	helloTimeout = 3 * time.Second
	// probeTimeout bounds the check, during a handshake, for another process with the
	// caller's ID.
	probeTimeout = time.Second
)

// Identity is what a node says about itself when it connects.
type Identity struct {
	// Cluster is empty until the node belongs to one.
	Cluster string `json:"cluster"`
	ID      string `json:"id"`
	Name    string `json:"name"`
	Address string `json:"address"`
	// RunID is random for each start. It tells a node from one that runs on a copy of its
	// directory.
	RunID string `json:"run"`
	// Format is the version of its stores and snapshots, and Features the highest
	// feature version that its state machine supports.
	Format   int `json:"format"`
	Features int `json:"features"`
}

// hello is the first message on a connection, in both directions.
type hello struct {
	Protocol int      `json:"protocol"`
	From     Identity `json:"from"`
	// To is the ID of the member that the caller wants. Without it the caller is
	// a visitor, who only knows an address.
	To     string `json:"to,omitzero"`
	Stream bool   `json:"stream,omitzero"`
	// Probe asks only for the receiver's identity. The receiver must not probe in turn.
	Probe bool `json:"probe,omitzero"`

	Refusal string `json:"refusal,omitzero"`
	// Copy says that the caller was refused as a copy of a running member.
	Copy bool `json:"copy,omitzero"`
}

// RefusedError is the answer of a node that will not talk to this one.
type RefusedError struct {
	By     Identity
	Reason string
}

func (e *RefusedError) Error() string {
	return fmt.Sprintf("refused by %q at %s: %s", e.By.Name, e.By.Address, e.Reason)
}

// dial connects to address and exchanges hellos. The connection lasts until lifetime ends.
func (n *Network) dial(lifetime context.Context, address string, h hello) (*conn, Identity, error) {
	h.Protocol, h.From = protocol, n.cfg.Self()
	deadline := time.Now().Add(helloTimeout)
	dialing, cancel := context.WithDeadline(lifetime, deadline)
	defer cancel()
	raw, err := n.cfg.Dial(dialing, "tcp", address)
	if err != nil {
		return nil, Identity{}, err
	}
	c := newConn(lifetime, raw)
	if n.cfg.TLS != nil {
		config := n.cfg.TLS.Clone()
		if config.ServerName == "" {
			config.ServerName, _, _ = net.SplitHostPort(address)
		}
		c.Conn = tls.Client(raw, config)
	}
	_ = c.SetDeadline(deadline)
	var reply hello
	if err = Send(c, h); err == nil {
		err = Receive(c, &reply)
	}
	switch {
	case err != nil:
		err = fmt.Errorf("greet %s: %w", address, err)
	case reply.Refusal != "":
		err = &RefusedError{By: reply.From, Reason: reply.Refusal}
		if reply.Copy {
			n.cfg.OnCopyDetected(err)
		}
	case !h.Probe:
		err = n.recordIdentity(reply.From, c)
	}
	if err != nil {
		c.cancel(err)
		return nil, reply.From, err
	}
	_ = c.SetDeadline(time.Time{})
	return c, reply.From, nil
}

// acceptHello answers the hello on an incoming connection.
func (n *Network) acceptHello(c *conn) (hello, error) {
	_ = c.SetDeadline(time.Now().Add(helloTimeout))
	var h hello
	if err := Receive(c, &h); err != nil {
		return h, err
	}
	reply := hello{Protocol: protocol}
	refusal := n.checkCaller(h)
	if refusal == nil && !h.Probe {
		refusal = n.recordIdentity(h.From, c)
		reply.Copy = refusal != nil
	}
	if refusal != nil {
		reply.Refusal = refusal.Error()
	}
	reply.From = n.cfg.Self()
	return h, errors.Join(refusal, Send(c, reply), c.SetDeadline(time.Time{}))
}

// checkCaller decides who may talk to this node. Raft's own messages name neither the
// cluster nor the recipient. So only this check keeps a wiped node from voting as the
// member whose address it has.
func (n *Network) checkCaller(h hello) error {
	self := n.cfg.Self()
	switch {
	case h.Protocol != protocol || h.From.Format != self.Format:
		return fmt.Errorf("it has protocol %d and format %d, and the caller %d and %d; run compatible versions of logd",
			protocol, self.Format, h.Protocol, h.From.Format)
	case h.From.ID == self.ID && h.From.RunID != self.RunID:
		return errors.New("its data directory and the caller's are copies of each other, and each node needs its own")
	case h.To != "" && h.To != self.ID:
		return fmt.Errorf("it is node %s, not %s; if that member lost its data, run `logd cluster replace`", self.ID, h.To)
	case h.To == "" && h.Stream, h.To != "" && h.From.Cluster == "":
		return errors.New("the caller is not a member")
	case h.To != "" && self.Cluster == "":
		// Only a cluster that lists this node calls it by its ID.
		if err := n.cfg.Adopt(h.From.Cluster); err != nil {
			return err
		}
		self = n.cfg.Self()
	}
	if self.Cluster != "" && h.From.Cluster != "" && self.Cluster != h.From.Cluster {
		return fmt.Errorf("it belongs to cluster %s, not %s", self.Cluster, h.From.Cluster)
	}
	return nil
}

// recordIdentity remembers what a node of this cluster says about itself. It refuses a new
// run of a member whose earlier run still answers, because two processes would then vote
// and acknowledge entries under one ID.
func (n *Network) recordIdentity(identity Identity, c *conn) error {
	self := n.cfg.Self()
	if identity.Cluster == "" || identity.Cluster != self.Cluster || identity.ID == self.ID {
		return nil
	}
	before, seen := n.LastSeen(identity.ID)
	if !seen {
		before.Address = n.cfg.ListedAddress(identity.ID)
	}
	if before.RunID != identity.RunID && before.Address != "" {
		ctx, cancel := context.WithTimeout(n.ctx, probeTimeout)
		defer cancel()
		if _, running, _ := n.dial(ctx, before.Address, hello{Probe: true}); running.ID == identity.ID && running.RunID != identity.RunID {
			return fmt.Errorf("member %s is running at %s, so the node at %s has a copy of its data directory", running.Name, before.Address, identity.Address)
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lastSeen[identity.ID] = identity
	n.endEarlierRuns(identity, c)
	return nil
}

// endEarlierRuns notes that c leads to a run of a member, and ends the connections and streams of its
// other runs. If its machine lost power, nothing else tells whoever waits on one. The caller holds mu.
func (n *Network) endEarlierRuns(identity Identity, c *conn) {
	for other, to := range n.greeted {
		if other.ctx.Err() != nil || to.ID == identity.ID && to.RunID != identity.RunID {
			other.cancel(errors.New("the member has restarted"))
			delete(n.greeted, other)
		}
	}
	n.greeted[c] = identity
}
