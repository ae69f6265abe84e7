package cluster

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/server/engine"
)

func restoreCommand() *cobra.Command {
	var cfg replica.Config
	cmd := &cobra.Command{
		Use:   "restore FILE --data DIR",
		Short: "Make a new cluster from a backup",
		Long: `Make an empty data directory the only node of a new cluster, from a backup. With -,
read the backup from standard input. A truncated or damaged backup changes nothing.

This begins a new history, in which every consumer is paused, and every token
suspended until "logd token confirm". Start the node with "logd serve", and let
empty nodes join it.`,
		Example:     "  logd restore monday.logd --data logd-data --name n1",
		Annotations: command.PrintsJSON("{cluster_id}"),
		RunE: func(cmd *cobra.Command, args []string) error {
			in := cmd.InOrStdin()
			if args[0] != "-" {
				f, err := os.Open(args[0])
				if err != nil {
					return err
				}
				defer f.Close()
				in = f
			}
			bar := output.ByteProgress(cmd.ErrOrStderr(), "Restoring", output.SizeOf(in))
			id, err := engine.Restore(cmd.Context(), io.TeeReader(in, bar), cfg)
			bar.Close()
			if err != nil {
				return fmt.Errorf("nothing was restored: %w", err)
			}
			return printNewCluster(cmd, cfg.Dir, id)
		},
	}
	cmd.Flags().StringVar(&cfg.Dir, "data", "", "the new node's data `directory`, which must be empty or missing")
	cmd.Flags().StringVar(&cfg.RaftLog, "raft-log", "", "the `store` for the new node's Raft log: segments or bolt (default: segments)")
	cmd.Flags().StringVar(&cfg.Name, "name", "", "the new node's `name` (default: the one that it is first served with)")
	_ = cmd.MarkFlagRequired("data")
	command.AddJSONFlag(cmd)
	return cmd
}

func recoverCommand() *cobra.Command {
	var cfg replica.Config
	cmd := &cobra.Command{
		Use:   "recover --data DIR",
		Short: "Restart from one survivor after losing the majority",
		Long: `Make a stopped node the only member of a new cluster, with all that it holds. It first
says what may be lost. Run it with --dry-run on every survivor, to find the best one.

This begins a new history, in which every consumer is paused, and every token
suspended until "logd token confirm".`,
		Example: `  logd cluster recover --data logd-data --dry-run
  logd cluster recover --data logd-data --yes`,
		Annotations: command.PrintsJSON("{cluster_id}; {plan} for --dry-run"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			plan, err := replica.PlanRecovery(cmd.Context(), cfg)
			if err != nil {
				return err
			}
			text := fmt.Sprint(plan)
			if ok, err := command.Confirm(cmd, "Recover this node?", map[string]string{"plan": text}, func(w io.Writer) { output.Linef(w, "%s", strings.TrimSpace(text)) }); !ok {
				return err
			}
			done, err := engine.Recover(cmd.Context(), cfg)
			if err != nil {
				return err
			}
			return printNewCluster(cmd, cfg.Dir, done.Cluster)
		},
	}
	cmd.Flags().StringVar(&cfg.Dir, "data", "", "the stopped node's data `directory`")
	command.AddConfirmFlags(cmd)
	command.AddJSONFlag(cmd)
	_ = cmd.MarkFlagRequired("data")
	return cmd
}

// printNewCluster prints the result of a restore or a recovery.
func printNewCluster(cmd *cobra.Command, dir, id string) error {
	return command.Message(map[string]string{"cluster_id": id},
		"%s is now the only node of cluster %s. Every consumer is paused, and every token suspended.\n"+
			"Start it with `logd serve`, let empty nodes join it, confirm the tokens with `logd token confirm`, and run `logd consumer resume --restored`.",
		dir, id).Print(cmd)
}
