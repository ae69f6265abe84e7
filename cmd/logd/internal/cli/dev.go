package cli

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/cmd/logd/internal/dev"
)

func devCommand() *cobra.Command {
	var cfg dev.Config
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a local cluster with tokens",
		Long: `Run three nodes on loopback until an interrupt, and print the shell commands that
set their addresses and two tokens. LOGD_TOKEN may do everything. APP_TOKEN may
append to and consume every topic, as a service would.

Kill a node's process to try failover. It is started again after --restart-after.`,
		Example: `  logd dev
  logd dev --data dev-cluster --port 8400`,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if cfg.Port < 0 || cfg.Port > dev.MaxPort {
				return exit.Usage(fmt.Errorf("--port must be from 0 to %d", dev.MaxPort))
			}
			if cfg.RestartAfter < time.Second {
				return exit.Usage(errors.New("--restart-after must be at least 1s"))
			}
			// A closed terminal or pipe, or a second interrupt, must not skip the cleanup.
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
			defer stop()
			if cfg.Executable, err = os.Executable(); err != nil {
				return err
			}
			cfg.Notify = func(line string) { output.Linef(cmd.ErrOrStderr(), "%s", line) }
			cfg.Ready = func(c dev.Cluster) error { return showDevCluster(cmd, c, cfg.Dir != "") }
			return dev.Run(ctx, cfg)
		},
	}
	cmd.Flags().StringVar(&cfg.Dir, "data", "", "keep the data, logs and tokens in this `directory` (default: a temporary one, which is removed)")
	cmd.Flags().IntVar(&cfg.Port, "port", 7400, "the first node's `port`; the others follow it, peers use 100 more, and 0 picks free ones")
	command.DurationVar(cmd, &cfg.RestartAfter, "restart-after", 10*time.Second, "the `duration` for which a killed node stays down")
	return cmd
}

// showDevCluster prints the shell commands to standard output, and the rest to standard error.
func showDevCluster(cmd *cobra.Command, c dev.Cluster, kept bool) error {
	w := cmd.ErrOrStderr()
	var addrs []string
	for _, n := range c.Nodes {
		role := ""
		if n.Name == c.Leader {
			role = ", the leader"
		}
		output.Linef(w, "%s is at %s, as process %d%s", n.Name, n.Addr, n.PID, role)
		addrs = append(addrs, n.Addr)
	}
	fate := "which is removed on exit"
	if kept {
		fate = "which is kept"
	}
	output.Linef(w, "Data and logs are in %s, %s.", c.Dir, fate)
	output.Linef(w, "The console is at http://%s/ui/ and takes either token.", addrs[0])
	output.Linef(w, "Kill a process to try failover, and press Ctrl-C to stop. Paste this into another shell:\n")
	_, err := fmt.Fprintf(cmd.OutOrStdout(), "export LOGD_ADDR=%s\nexport LOGD_TOKEN=%s\nexport APP_TOKEN=%s\n", strings.Join(addrs, ","), c.RootToken, c.AppToken)
	return err
}
