// Package command holds what the commands share: connecting to a cluster, parsing flags,
// reading them from the environment, asking for confirmation, and printing results.
//
// A typical command has [WithClient] as its RunE, gets [AddClientFlags] itself or from
// its group, and returns a [Result]. Its Use line sets how many arguments it takes and
// how they are completed.
package command

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/internal/rpc"
	"github.com/logd/logd/internal/server/certs"
)

const (
	// DefaultAddr is where a node listens for clients by default.
	DefaultAddr = "127.0.0.1:7400"
	// ConnectWait is how long a command retries addresses that refuse it. It covers
	// a server that a script started on the line before.
	ConnectWait = time.Second
	// probeTimeout is how long a server has to answer the first request.
	probeTimeout = 5 * time.Second
)

// AddClientFlags gives the connection flags and --json to cmd and the commands under it.
func AddClientFlags(cmd *cobra.Command) {
	flags := cmd.PersistentFlags()
	flags.StringSlice("addr", []string{DefaultAddr}, "the client `addresses` of one or more nodes, separated by commas")
	flags.String("token", "", "a token's `secret`; other users can see a command line, so prefer LOGD_TOKEN or --token-file")
	flags.String("token-file", "", "the `file` that holds a token's secret")
	flags.String("ca", "", "use TLS, and trust the authority in this PEM `file` (default: the system's, for an https:// address)")
	AddJSONFlag(cmd)
}

// Client is the public client, with its connection for the requests that it has no
// method for.
type Client struct {
	*client.Client
	Conn *rpc.Conn
}

func newClient(cfg client.Config) (*Client, error) {
	c, err := client.Connect(cfg)
	return &Client{Client: c, Conn: (*rpc.Conn)(c)}, err
}

// RunE is the type of a cobra command's RunE.
type RunE = func(*cobra.Command, []string) error

// ClientFunc is the body of a command that talks to a cluster. Its result is printed
// unless it also returns an error, so it may return both without checking.
type ClientFunc func(cmd *cobra.Command, c *Client, args []string) (*Result, error)

// WithClient returns a RunE that connects, calls run, and prints the result.
func WithClient(run ClientFunc) RunE { return WithClientWait(ConnectWait, run) }

// WithClientWait is [WithClient] with another limit on waiting for a server to start.
func WithClientWait(wait time.Duration, run ClientFunc) RunE {
	return func(cmd *cobra.Command, args []string) error {
		c, err := Connect(cmd, wait)
		if err != nil {
			return err
		}
		defer c.Close()
		result, err := run(cmd, c, args)
		if err != nil {
			return err
		}
		return result.Print(cmd)
	}
}

// WithLookup is [WithClient] for a command on the one thing that its first argument names.
func WithLookup[T any](find func(*client.Client, context.Context, string) (T, error), run func(*cobra.Command, *Client, T) (*Result, error)) RunE {
	return WithClient(func(cmd *cobra.Command, c *Client, args []string) (*Result, error) {
		found, err := find(c.Client, cmd.Context(), args[0])
		if err != nil {
			return nil, err
		}
		return run(cmd, c, found)
	})
}

// Connect returns a client once one of --addr has answered. The caller closes it.
func Connect(cmd *cobra.Command, wait time.Duration) (*Client, error) {
	cfg := client.Config{Logger: slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))}
	if cfg.Addrs, _ = cmd.Flags().GetStringSlice("addr"); len(cfg.Addrs) == 0 {
		return nil, exit.Usage(errors.New("--addr is empty"))
	}
	if err := readCredentials(cmd, &cfg); err != nil {
		return nil, exit.Usage(err)
	}
	cluster, err := probe(cmd.Context(), cfg, wait)
	if err != nil {
		return nil, err
	}
	// A command that needs a leader retries silently, so explain the delay first.
	if cluster != nil && cluster.Leader == "" && !boolFlag(cmd, "local") && cmd.Parent().Name() != "cluster" {
		output.Linef(cmd.ErrOrStderr(), "Node %s knows no leader; waiting for one. `logd cluster status` says why.", cluster.Name)
	}
	return newClient(cfg)
}

// probe succeeds once a logd node answers. If the answer is a refusal, the cluster is nil.
// It uses its own client so that it can fail fast: the command's client keeps retrying
// for longer than an election takes.
func probe(ctx context.Context, cfg client.Config, wait time.Duration) (*api.Cluster, error) {
	cfg.RetryTimeout = wait
	c, err := newClient(cfg)
	if err != nil {
		return nil, exit.Usage(err)
	}
	defer c.Close()
	bounded, cancel := context.WithTimeout(ctx, wait+probeTimeout)
	defer cancel()
	cluster, err := c.Cluster(bounded)
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return nil, fmt.Errorf("%w; give the cluster's authority with --ca or LOGD_CA, and call the node by a name in its certificate", untrusted)
	}
	switch {
	case err == nil || ctx.Err() != nil:
		return &cluster, ctx.Err()
	case errors.Is(err, http.ErrSchemeMismatch):
		return nil, fmt.Errorf("%w with TLS at %s. For one without TLS, leave out https:// and --ca, or override LOGD_CA with --ca ''.\n%w",
			exit.ErrNoServer, strings.Join(cfg.Addrs, ", "), err)
	case errors.Is(err, api.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("%w at %s. Start one with `logd serve`, or say where it is with --addr or LOGD_ADDR. One that serves TLS needs --ca.\n%w",
			exit.ErrNoServer, strings.Join(cfg.Addrs, ", "), err)
	}
	return nil, nil
}

// readCredentials sets cfg's token and TLS settings from the flags.
func readCredentials(cmd *cobra.Command, cfg *client.Config) (err error) {
	cfg.Token, _ = cmd.Flags().GetString("token")
	path, _ := cmd.Flags().GetString("token-file")
	if cfg.Token != "" && path != "" { // The one that was typed wins over the one from a variable.
		inherited := FromVariable(cmd, "token-file")
		if inherited == FromVariable(cmd, "token") {
			return errors.New("both --token and --token-file are set, by flag or by variable; unset one")
		} else if inherited {
			path = ""
		}
	}
	if path != "" {
		if cfg.Token, err = ReadSecretFile("token-file", path); err != nil {
			return err
		}
	}
	if path, _ := cmd.Flags().GetString("ca"); path != "" {
		if cfg.TLS, err = certs.Trusting(path); err != nil {
			return fmt.Errorf("--ca: %w", err)
		}
	}
	return nil
}

// ReadSecretFile returns the text of the file that a flag names, without a byte-order
// mark. Its error leaves out the path, which may be the secret itself, given by mistake.
func ReadSecretFile(flag, path string) (string, error) {
	secret, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("cannot read --%s: %w", flag, errors.Unwrap(err))
	}
	return strings.TrimPrefix(string(secret), "\ufeff"), nil
}
