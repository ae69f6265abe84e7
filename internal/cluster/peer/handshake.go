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
	// helloTimeout bounds dialling, the TLS handshake and the greeting together.
	helloTimeout = 3 * time.Second
	// probeTimeout bounds the look for a member's earlier run, within a greeting.
	probeTimeout = time.Second
)

// Identity is what a node says about itself when it connects.
type Identity struct {
	// Cluster is empty until the node belongs to one.
	Cluster string `json:"cluster"`
	ID      string `json:"id"`
	Name    string `json:"name"`
	Address string `json:"address"`
	// Run is new at each start. It tells a node from a copy of its directory.
	Run string `json:"run"`
	// Format is the version of its stores and snapshots, and Features the highest
	// feature version that its state machine supports.
	Format   int `json:"format"`
	Features int `json:"features"`
}

// hello opens a connection, in both directions.
type hello struct {
	Protocol int      `json:"protocol"`
	From     Identity `json:"from"`
	// To is the ID of the member that the caller wants. Without it the caller is
	// a visitor, who only knows an address.
	To     string `json:"to,omitzero"`
	Stream bool   `json:"stream,omitzero"`
	// Probe asks only who is there, and must cause no probe in turn.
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

// dial connects to address and greets it. The connection lasts until life ends.
func (n *Network) dial(life context.Context, address string, h hello) (*conn, Identity, error) {
	h.Protocol, h.From = protocol, n.cfg.Self()
	deadline := time.Now().Add(helloTimeout)
	raw, err := (&net.Dialer{Deadline: deadline}).DialContext(life, "tcp", address)
	if err != nil {
		return nil, Identity{}, err
	}
	c := newConn(life, raw)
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
			n.cfg.Disowned(err)
		}
	case !h.Probe:
		err = n.learn(reply.From)
	}
	if err != nil {
		c.end(err)
		return nil, reply.From, err
	}
	_ = c.SetDeadline(time.Time{})
	return c, reply.From, nil
}

// greet answers the hello of a connection that was accepted.
func (n *Network) greet(c *conn) (hello, error) {
	_ = c.SetDeadline(time.Now().Add(helloTimeout))
	var h hello
	if err := Receive(c, &h); err != nil {
		return h, err
	}
	reply := hello{Protocol: protocol}
	refusal := n.admit(h)
	if refusal == nil && !h.Probe {
		refusal = n.learn(h.From)
		reply.Copy = refusal != nil
	}
	if refusal != nil {
		reply.Refusal = refusal.Error()
	}
	reply.From = n.cfg.Self()
	return h, errors.Join(refusal, Send(c, reply), c.SetDeadline(time.Time{}))
}

// admit decides who may talk to this node. Raft's own messages name neither
// cluster nor recipient, so this is all that keeps a wiped node from voting in
// the place of the member whose address it has.
func (n *Network) admit(h hello) error {
	self := n.cfg.Self()
	switch {
	case h.Protocol != protocol || h.From.Format != self.Format:
		return fmt.Errorf("it has protocol %d and format %d, and the caller %d and %d; run compatible versions of logd",
			protocol, self.Format, h.Protocol, h.From.Format)
	case h.From.ID == self.ID && h.From.Run != self.Run:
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

// learn remembers what a node of this cluster says about itself. It refuses a
// new run of a member whose earlier run still answers: the two would have one
// vote and one log between them.
func (n *Network) learn(who Identity) error {
	self := n.cfg.Self()
	if who.Cluster == "" || who.Cluster != self.Cluster || who.ID == self.ID {
		return nil
	}
	before, known := n.Known(who.ID)
	if !known {
		before.Address = n.cfg.Listed(who.ID)
	}
	if before.Run != who.Run && before.Address != "" {
		ctx, cancel := context.WithTimeout(n.ctx, probeTimeout)
		defer cancel()
		if _, there, _ := n.dial(ctx, before.Address, hello{Probe: true}); there.ID == who.ID && there.Run != who.Run {
			return fmt.Errorf("member %s is running at %s, so the node at %s has a copy of its data directory", there.Name, before.Address, who.Address)
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.known[who.ID] = who
	return nil
}

// serverTLS returns config, made to demand a certificate from every caller.
func serverTLS(config *tls.Config) (*tls.Config, error) {
	config = config.Clone()
	if choose := config.GetConfigForClient; choose != nil {
		config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			chosen, err := choose(hello)
			if chosen == nil || err != nil {
				return nil, err
			}
			return serverTLS(chosen)
		}
	}
	if config.ClientCAs == nil {
		config.ClientCAs = config.RootCAs
	}
	switch {
	case config.ClientCAs != nil:
		config.ClientAuth = tls.RequireAndVerifyClientCert
	case config.VerifyConnection != nil:
		config.ClientAuth = tls.RequireAnyClientCert
	default:
		return nil, errors.New("peer TLS needs the cluster's own certificate authority: set RootCAs or VerifyConnection")
	}
	return config, nil
}
