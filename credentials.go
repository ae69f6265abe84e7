package logd

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/logd/logd/internal/server/auth"
	"github.com/logd/logd/internal/server/certs"
)

// loadCredentials loads the peer certificate and the root tokens' hashes. Each is nil
// if it is not configured. It refuses an exposed peer address without mutual TLS.
func (cfg *Config) loadCredentials(logger *slog.Logger) (peer *certs.Identity, roots *auth.Roots, err error) {
	address := cfg.PeerListen
	if cfg.PeerListener != nil {
		address = cfg.PeerListener.Addr().String()
	}
	switch {
	case cfg.PeerCertFile != "" && cfg.PeerKeyFile != "" && cfg.PeerCAFile != "":
		peer, err = certs.Load(logger, cfg.PeerCertFile, cfg.PeerKeyFile, cfg.PeerCAFile)
	case cfg.PeerCertFile+cfg.PeerKeyFile+cfg.PeerCAFile != "":
		err = errors.New("logd: Config.PeerCertFile, PeerKeyFile and PeerCAFile go together; give all three")
	case address != "" && !cfg.Insecure:
		var exposed bool
		if exposed, err = auth.Exposed(address); exposed {
			err = fmt.Errorf("logd: anyone who can reach peer address %s could join the cluster and copy its data; "+
				"set Config.PeerCertFile, PeerKeyFile and PeerCAFile, or Insecure on a network that you trust", address)
		}
	}
	if err == nil && cfg.AuthFile != "" {
		roots, err = auth.LoadRoots(logger, cfg.AuthFile)
	}
	return peer, roots, err
}
