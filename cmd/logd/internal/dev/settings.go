package dev

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"strings"

	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/sys/wholefile"
)

// The files that let a later run in the same directory be the same cluster.
const (
	rootTokenFile = "root.token"
	rootHashFile  = "root.sha256"
	appTokenFile  = "app.token"
	peersFile     = "peers"
)

// peerPortOffset is how far a node's peer port lies above its port for clients.
const peerPortOffset = 100

// MaxPort is the highest [Config.Port] that leaves room for the other ports.
const MaxPort = 65535 - peerPortOffset - (nodeCount - 1)

// chooseAddresses sets addrs and peers. A cluster keeps the peer addresses that it began with.
func (r *run) chooseAddresses() (err error) {
	if r.addrs, err = r.ports(0); err != nil {
		return err
	}
	peers, err := r.remembered(peersFile, func() (string, error) {
		peers, err := r.ports(peerPortOffset)
		return strings.Join(peers, ","), err
	})
	if r.peers = strings.Split(peers, ","); err == nil && len(r.peers) != nodeCount {
		return fmt.Errorf("%s does not list %d addresses; give --data a directory of its own", r.path(peersFile), nodeCount)
	}
	return err
}

// ports returns an address for each node. It checks that they are free, since the commands that
// form the cluster would otherwise go to whatever listens there.
func (r *run) ports(offset int) (addrs []string, _ error) {
	if r.Port == 0 {
		return r.children.Ports(nodeCount)
	}
	for i := range nodeCount {
		addr := fmt.Sprintf("127.0.0.1:%d", r.Port+offset+i)
		listener, err := net.Listen("tcp", addr)
		if err != nil {
			return nil, fmt.Errorf("%w; stop what is using that address, or give another --port (0 picks free ones)", err)
		}
		if err := listener.Close(); err != nil {
			return nil, err
		}
		addrs = append(addrs, addr)
	}
	return addrs, nil
}

// rootToken returns the root token's secret, once its hash is on disk for the nodes.
func (r *run) rootToken() (string, error) {
	secret, err := r.remembered(rootTokenFile, func() (string, error) { return wire.NewSecret(), nil })
	if err != nil {
		return "", err
	}
	return secret, r.write(rootHashFile, wire.HashSecret(secret))
}

// remembered returns the line in a file. If the file is missing, it first writes what create returns.
func (r *run) remembered(name string, create func() (string, error)) (string, error) {
	text, err := os.ReadFile(r.path(name))
	if !errors.Is(err, fs.ErrNotExist) {
		return strings.TrimSpace(string(text)), err
	}
	line, err := create()
	if err != nil {
		return "", err
	}
	return line, r.write(name, line)
}

func (r *run) write(name, line string) error {
	if err := os.MkdirAll(r.Dir, 0o700); err != nil {
		return err
	}
	return wholefile.Write(r.path(name), 0o600, func(w io.Writer) error {
		_, err := fmt.Fprintln(w, line)
		return err
	})
}
