package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/link"
	"github.com/logd/logd/internal/wire"
	"github.com/logd/logd/internal/wire/httpwire"
)

const (
	// connectPatience is how long a command tries addresses that refuse it, which
	// covers a server that a script started on the line before.
	connectPatience = time.Second
	// greetTimeout is how long a server has to answer the first request.
	greetTimeout = 5 * time.Second
)

var errNoServer = errors.New("no server answers")

// addClientFlags gives cmd, and the commands under it, the flags that connect
// and show read.
func addClientFlags(cmd *cobra.Command) {
	cmd.PersistentFlags().StringSlice("addr", []string{defaultAddr}, "the client `addresses` of one or more nodes")
	addJSONFlag(cmd)
}

// connect returns a connection once one of --addr has answered. The caller closes
// it. It is a wire.Backend, and converts to a *client.Client.
func connect(cmd *cobra.Command, patience time.Duration) (*link.Conn, error) {
	addrs, _ := cmd.Flags().GetStringSlice("addr")
	if len(addrs) == 0 {
		return nil, usageError{errors.New("--addr is empty")}
	}
	var nodes []wire.Backend
	for _, addr := range addrs {
		base := strings.TrimSpace(addr)
		if !strings.Contains(base, "://") {
			base = "http://" + base
		}
		if u, err := url.Parse(base); err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
			return nil, usageError{fmt.Errorf("--addr %q is not an address, like %s", addr, defaultAddr)}
		}
		nodes = append(nodes, httpwire.NewRemote(base, nil, ""))
	}
	ctx := cmd.Context()
	for began := time.Now(); ; {
		err := greet(ctx, nodes)
		if err == nil {
			return link.New(link.Config{Nodes: nodes, Remote: true, Logger: slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))}), nil
		}
		if time.Since(began) >= patience || !link.Sleep(ctx, 50*time.Millisecond) {
			return nil, fmt.Errorf("%w at %s. Start one with `logd serve`, or say where it is with --addr or LOGD_ADDR.\n%s",
				errNoServer, strings.Join(addrs, ", "), err.Error())
		}
	}
}

// greet succeeds as soon as one node answers as logd, even with a refusal.
func greet(ctx context.Context, nodes []wire.Backend) error {
	ctx, cancel := context.WithTimeout(ctx, greetTimeout)
	defer cancel()
	results := make(chan error, len(nodes))
	for _, node := range nodes {
		go func() {
			_, err := wire.GetCluster.Call(ctx, node, &wire.Empty{})
			results <- err
		}()
	}
	var silent []error
	for range nodes {
		if err := <-results; errors.Is(err, api.ErrUnavailable) {
			silent = append(silent, err)
		} else {
			cancel()
		}
	}
	if len(silent) < len(nodes) {
		return nil
	}
	return errors.Join(silent...)
}
