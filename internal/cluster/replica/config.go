package replica

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/logd/logd/internal/cluster/datadir"
	"github.com/logd/logd/internal/cluster/logstore"
	"github.com/logd/logd/internal/cluster/membership"
	"github.com/logd/logd/internal/cluster/peer"
	"github.com/logd/logd/internal/store"
)

// Config configures a node. Only Dir is needed.
type Config struct {
	// Dir is the data directory. It is created if it is missing.
	Dir string
	// Name is the node's name in the cluster. The default is the name that it
	// last had, or else one made from its ID.
	Name string
	// RaftLog is the kind of Raft log, "segments" or "bolt": see [datadir.Options].
	RaftLog string

	// PeerListen is the address for other nodes. The default is to open no socket.
	PeerListen string
	// PeerListener is used in place of PeerListen, and closed with the node.
	PeerListener net.Listener
	// PeerDial connects to other nodes. The default uses the real network.
	PeerDial peer.DialFunc
	// PeerAdvertise is where other nodes reach this one. The default is the
	// listener's address.
	PeerAdvertise string
	// Peers are the peer addresses of the cluster's nodes, with or without this one's. A
	// new node with a peer address waits for Init, or joins their cluster. A new node
	// without one creates a cluster of its own.
	Peers []string
	// PeerTLS turns on mutual TLS, and serves both ends of each connection. Use the result
	// of certs.Identity.Peer.
	PeerTLS *tls.Config
	// KafkaAddress is where Kafka clients reach this node. It is only passed on, in its status.
	KafkaAddress string

	// Features is the highest feature version that the Machine supports.
	Features int
	// AdoptedFeatures returns the feature version that the cluster has adopted, as far as
	// the Machine has applied. The default returns Features.
	AdoptedFeatures func() int
	// Tick is a command that does nothing but advance the Machine's clock. A purge
	// proposes it.
	Tick []byte
	// Archived returns the last entry that an archive no longer needs, or 0 if it needs none. The
	// later ones are kept, up to MaxLogBytes. By default there is no archive.
	Archived func() uint64
	// Logger receives changes of leader and membership, and faults. The default
	// discards them.
	Logger *slog.Logger
	// Store sizes the store. The node sets its logger and callbacks.
	Store store.Options

	// ElectionTimeout is how long a leader may be silent. The default is 600 ms.
	ElectionTimeout time.Duration
	// LeaderWait is how long a call waits for a leader. The default is 3 s.
	LeaderWait time.Duration
	// StuckTimeout is how long one step of an apply, or one write to the log, may take
	// before a leader stops. It tries to transfer leadership after half of that. The
	// default is 20 s.
	StuckTimeout time.Duration

	// SnapshotBytes is how much new log triggers a snapshot. The default is 64 MiB, or
	// less on a disk under 2 GiB.
	SnapshotBytes int64
	// TrailingBytes is how much log is kept for followers that fall behind. The default is
	// half of SnapshotBytes.
	TrailingBytes int64
	// MaxLogBytes caps the log that is kept for a follower which is catching up, or for the archive.
	// The default is a tenth of the disk, and at most 16 GiB.
	MaxLogBytes int64
	// MinFreeBytes is the free space under which LowDisk reports this node. The
	// default is a tenth of the disk, and at most 512 MiB.
	MinFreeBytes int64
	// ReserveBytes is the size of a file that is deleted when the disk fills, to
	// leave room for deletions. The default is a sixteenth of the disk, and at
	// most 64 MiB; a negative value means none.
	ReserveBytes int64

	// Now reads the wall clock. The default is time.Now.
	Now func() time.Time
	// OnStep is called at named steps of snapshots, installs, restores and conversions of the
	// Raft log, for crash tests.
	OnStep func(step string)
}

// complete checks c, and fills in the defaults that do not depend on the disk.
func (c *Config) complete() error {
	var problems []error
	problem := func(format string, args ...any) { problems = append(problems, fmt.Errorf(format, args...)) }
	if c.Dir == "" {
		problem("no data directory is given")
	}
	if c.Name != "" && !membership.IsValidName(c.Name) {
		problem("node name %q is not 1 to 200 of A-Za-z0-9._-, starting with a letter or digit", c.Name)
	}
	if err := logstore.CheckKind(c.RaftLog); err != nil {
		problems = append(problems, err)
	}
	if c.PeerListen == "" && c.PeerListener == nil && (len(c.Peers) > 0 || c.PeerAdvertise != "") {
		problem("a node with peers needs a peer address to listen on")
	}
	for _, address := range c.Peers {
		if err := checkAddress(address); err != nil {
			problem("peer %w", err)
		}
	}
	if min(c.ElectionTimeout, c.LeaderWait, c.StuckTimeout) < 0 || min(c.SnapshotBytes, c.TrailingBytes, c.MaxLogBytes, c.MinFreeBytes) < 0 {
		problem("timeouts and sizes cannot be negative")
	}

	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	if c.Store.FS == nil {
		c.Store.FS = vfs.Default
	}
	c.Store.Logger = c.Logger
	if c.Now == nil {
		c.Now = time.Now
	}
	if c.AdoptedFeatures == nil {
		c.AdoptedFeatures = func() int { return c.Features }
	}
	if c.OnStep == nil {
		c.OnStep = func(string) {}
	}
	c.ElectionTimeout = cmp.Or(c.ElectionTimeout, 600*time.Millisecond)
	c.LeaderWait = cmp.Or(c.LeaderWait, 3*time.Second)
	c.StuckTimeout = cmp.Or(c.StuckTimeout, 20*time.Second)
	return errors.Join(problems...)
}

// applyDiskDefaults fills in the defaults that depend on the size of the disk.
func (c *Config) applyDiskDefaults(total int64) {
	c.SnapshotBytes = cmp.Or(c.SnapshotBytes, min(total/32, 64<<20))
	c.TrailingBytes = cmp.Or(c.TrailingBytes, c.SnapshotBytes/2)
	c.MaxLogBytes = cmp.Or(c.MaxLogBytes, min(total/10, 16<<30))
	c.MinFreeBytes = cmp.Or(c.MinFreeBytes, min(total/10, 512<<20))
	c.ReserveBytes = cmp.Or(c.ReserveBytes, min(total/16, 64<<20))
}

// listen opens the peer port, if there is to be one.
func (c *Config) listen() (err error) {
	if c.PeerListener == nil {
		if c.PeerListen == "" {
			return nil
		}
		if c.PeerListener, err = net.Listen("tcp", c.PeerListen); err != nil {
			return fmt.Errorf("listen for peers: %w", err)
		}
	}
	if c.PeerAdvertise == "" {
		c.PeerAdvertise = c.PeerListener.Addr().String()
		// Prefer a configured host name: its IP address may change.
		if host, _, _ := net.SplitHostPort(c.PeerListen); host != "" {
			_, port, _ := net.SplitHostPort(c.PeerAdvertise)
			c.PeerAdvertise = net.JoinHostPort(host, port)
		}
	}
	if err := checkAddress(c.PeerAdvertise); err != nil {
		return fmt.Errorf("advertised peer %w; advertise the address at which other nodes reach this one", err)
	}
	return nil
}

func checkAddress(address string) error {
	host, port, err := net.SplitHostPort(address)
	if err != nil || host == "" || port == "" || port == "0" || net.ParseIP(host).IsUnspecified() {
		return fmt.Errorf("address %q does not name a host and a port", address)
	}
	return nil
}

func (c *Config) dirOptions(onFailure func(error)) datadir.Options {
	return datadir.Options{Path: c.Dir, RaftLog: c.RaftLog, Store: c.Store, OnFailure: onFailure}
}

// forOffline returns a complete Config with only the fields that apply to a stopped node.
func (c Config) forOffline() (Config, error) {
	c = Config{Dir: c.Dir, Name: c.Name, RaftLog: c.RaftLog, Logger: c.Logger, Store: c.Store, OnStep: c.OnStep}
	err := c.complete()
	return c, err
}
