package certs

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/sys/wholefile"
)

const (
	authorityName     = "ca"
	authorityLifetime = 20 * 365 * 24 * time.Hour
	// clockSkewAllowance backdates a new certificate, so that a machine whose clock is a
	// little behind accepts it.
	clockSkewAllowance = time.Hour
)

// Node describes one node's certificate, which is valid for Name, Hosts and loopback.
type Node struct {
	Name  string
	Hosts []string
}

var hostName = regexp.MustCompile(`^(\*\.)?[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*$`)

// Check returns an error if no certificate can be made for n.
func (n Node) Check() error {
	if err := validate.Name("node", n.Name); err != nil {
		return errors.New(err.Detail)
	}
	if strings.EqualFold(n.Name, authorityName) {
		return fmt.Errorf("node %q would overwrite the authority's files; choose another name", n.Name)
	}
	for _, host := range n.Hosts {
		if net.ParseIP(host) == nil && !hostName.MatchString(host) {
			return fmt.Errorf("%q is neither a host name nor an IP address; give it without a port", host)
		}
	}
	return nil
}

// Create writes NAME.crt and NAME.key into dir for each node, replacing any that exist,
// and returns the paths that it wrote. It signs with the authority in ca.crt and ca.key,
// which it creates if both are missing.
func Create(dir string, lifetime time.Duration, nodes ...Node) (written []string, err error) {
	for _, n := range nodes {
		if err := n.Check(); err != nil {
			return nil, err
		}
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	caCert, caKey := paths(dir, authorityName)
	if isMissing(caCert) && isMissing(caKey) {
		template := &x509.Certificate{
			Subject: pkix.Name{CommonName: "logd authority " + rand.Text()[:8]}, NotAfter: time.Now().Add(authorityLifetime),
			IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
		}
		if err := issue(caCert, caKey, template, nil); err != nil {
			return nil, err
		}
		written = append(written, caCert, caKey)
	}
	authority, err := tls.LoadX509KeyPair(caCert, caKey)
	if err != nil {
		return nil, fmt.Errorf("load the authority: %w; put both of its files in %s, or name an empty directory for a new one", err, dir)
	}
	for _, n := range nodes {
		template := &x509.Certificate{
			Subject: pkix.Name{CommonName: n.Name}, NotAfter: time.Now().Add(min(lifetime, time.Until(authority.Leaf.NotAfter))),
			KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: peerKeyUsages,
		}
		for _, host := range slices.Concat(n.Hosts, []string{n.Name, "localhost", "127.0.0.1", "::1"}) {
			if ip := net.ParseIP(host); ip != nil {
				template.IPAddresses = append(template.IPAddresses, ip)
			} else if hostName.MatchString(host) {
				template.DNSNames = append(template.DNSNames, host)
			}
		}
		certFile, keyFile := paths(dir, n.Name)
		if err := issue(certFile, keyFile, template, &authority); err != nil {
			return written, err
		}
		written = append(written, certFile, keyFile)
	}
	return written, nil
}

func paths(dir, name string) (certFile, keyFile string) {
	return filepath.Join(dir, name+".crt"), filepath.Join(dir, name+".key")
}

func isMissing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// issue writes a new key and its certificate, which is self-signed if authority is nil.
func issue(certFile, keyFile string, template *x509.Certificate, authority *tls.Certificate) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	parent, signer := template, crypto.PrivateKey(key)
	if authority != nil {
		parent, signer = authority.Leaf, authority.PrivateKey
	}
	template.NotBefore = time.Now().Add(-clockSkewAllowance)
	certDER, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	if err := writePEM(keyFile, 0o600, "PRIVATE KEY", keyDER); err != nil {
		return err
	}
	return writePEM(certFile, 0o644, "CERTIFICATE", certDER)
}

func writePEM(path string, mode fs.FileMode, kind string, der []byte) error {
	return wholefile.Write(path, mode, func(w io.Writer) error { return pem.Encode(w, &pem.Block{Type: kind, Bytes: der}) })
}
