package command

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

const (
	DefaultAddr = "127.0.0.1:7400"
	// ConnectPatience is how long a command tries addresses that refuse it, which
	// covers a server that a script started on the line before.
	ConnectPatience = time.Second
	// greetTimeout is how long a server has to answer the first request.
	greetTimeout = 5 * time.Second
)

// AddClientFlags gives cmd, and the commands under it, the flags that connect
// and show read.
func AddClientFlags(cmd *cobra.Command) {
	cmd.PersistentFlags().StringSlice("addr", []string{DefaultAddr}, "the client `addresses` of one or more nodes")
	addCredentialFlags(cmd)
	AddJSONFlag(cmd)
}

// ClientRun is a command that talks to a cluster.
type ClientRun func(cmd *cobra.Command, c *client.Client, args []string) error

func WithClient(run ClientRun) func(*cobra.Command, []string) error {
	return WithPatience(ConnectPatience, run)
}

func WithPatience(patience time.Duration, run ClientRun) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		conn, err := Connect(cmd, patience)
		if err != nil {
			return err
		}
		defer conn.Close()
		return run(cmd, (*client.Client)(conn), args)
	}
}

// ClientGroup is a noun whose verbs all talk to a cluster.
func ClientGroup(name, short string, verbs ...*cobra.Command) *cobra.Command {
	cmd := Group(name, short, verbs...)
	AddClientFlags(cmd)
	return cmd
}

// Connect returns a connection once one of --addr has answered. The caller closes
// it. It is a wire.Backend, and converts to a *client.Client.
func Connect(cmd *cobra.Command, patience time.Duration) (*rpc.Conn, error) {
	cfg := client.Config{Logger: slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))}
	if cfg.Addrs, _ = cmd.Flags().GetStringSlice("addr"); len(cfg.Addrs) == 0 {
		return nil, exit.Usage(errors.New("--addr is empty"))
	}
	if err := readCredentials(cmd, &cfg); err != nil {
		return nil, exit.Usage(err)
	}
	cluster, err := greet(cmd.Context(), cfg, patience)
	if err != nil {
		return nil, err
	}
	// The command may now be silent for as long as it retries.
	if local, _ := cmd.Flags().GetBool("local"); cluster != nil && cluster.Leader == "" && !local && cmd.Parent().Name() != "cluster" {
		output.Linef(cmd.ErrOrStderr(), "Node %s knows no leader; waiting for one. `logd cluster status` says why.", cluster.Name)
	}
	c, err := client.Connect(cfg)
	return (*rpc.Conn)(c), err
}

// greet succeeds once a node answers as logd, even with a refusal, for which it
// returns nil. It has a client of its own, because the command's must outlast an
// election and this one not.
func greet(ctx context.Context, cfg client.Config, patience time.Duration) (*api.Cluster, error) {
	cfg.RetryTimeout = patience
	c, err := client.Connect(cfg)
	if err != nil {
		return nil, exit.Usage(err)
	}
	defer c.Close()
	bounded, cancel := context.WithTimeout(ctx, patience+greetTimeout)
	defer cancel()
	cluster, err := wire.GetCluster.Call(bounded, (*rpc.Conn)(c), &wire.Empty{})
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return nil, fmt.Errorf("%w; give the cluster's authority with --ca or LOGD_CA, and call the node by a name in its certificate", untrusted)
	}
	if ctx.Err() == nil && (errors.Is(err, api.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded)) {
		return nil, fmt.Errorf("%w at %s. Start one with `logd serve`, or say where it is with --addr or LOGD_ADDR. One that serves TLS needs --ca.\n%w",
			exit.ErrNoServer, strings.Join(cfg.Addrs, ", "), err)
	}
	return cluster, ctx.Err()
}
