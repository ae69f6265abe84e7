package auth

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/server/reload"
)

var rootToken = &api.Token{Name: "root", Rights: api.Rights{Admin: []string{"*"}}}

// Roots are the tokens that may do everything. A file lists their hashes. They belong to the node
// and not to the cluster, so they work before there is a cluster and without a quorum. Whoever can
// write the file can replace a lost token.
type Roots struct{ hashes *reload.Value[[]string] }

// LoadRoots reads a file that has a hash at the start of each line, as sha256sum prints it. It
// reloads the file when it changes.
func LoadRoots(logger *slog.Logger, path string) (*Roots, error) {
	hashes, err := reload.New(logger, parseRoots, path)
	if err != nil {
		return nil, fmt.Errorf("load the root tokens: %w; `logd token root` makes this file", err)
	}
	return &Roots{hashes}, nil
}

func parseRoots(contents ...[]byte) (*[]string, error) {
	var hashes []string
	for i, line := range strings.Split(strings.TrimPrefix(string(contents[0]), "\ufeff"), "\n") {
		fields := strings.Fields(strings.ToLower(line))
		switch {
		case len(fields) == 0 || strings.HasPrefix(fields[0], "#"):
		case wire.IsHash(fields[0]):
			hashes = append(hashes, fields[0])
		default: // It may be the secret itself, so it is not shown.
			return nil, fmt.Errorf("line %d is not the SHA-256 of a secret, in hex", i+1)
		}
	}
	if len(hashes) == 0 {
		return nil, errors.New("it holds no hash")
	}
	return &hashes, nil
}

// has need not run in constant time, because knowing a hash does not reveal its secret.
func (r *Roots) has(hash string) bool { return r != nil && slices.Contains(*r.hashes.Get(), hash) }
