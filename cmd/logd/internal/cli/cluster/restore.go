package cluster

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/server/engine"
)

func RestoreCommand() *cobra.Command {
	var cfg replica.Config
	cmd := &cobra.Command{
		Use:   "restore FILE --data DIR",
		Short: "Make a new cluster from a backup",
		Long: `Make an empty data directory the only node of a new cluster, from a backup. With -,
read the backup from standard input. One that is short or damaged changes nothing.

This begins a new history, in which every consumer is paused, and every token
suspended until "logd token confirm". Start the node with "logd serve", and let
empty nodes join it.`,
		Example: "  logd restore monday.logd --data logd-data --name n1",
		Args:    cobra.ExactArgs(1),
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
			return showFounded(cmd, cfg.Dir, id)
		},
	}
	cmd.Flags().StringVar(&cfg.Dir, "data", "", "the new node's data `directory`, which must be empty or missing")
	cmd.Flags().StringVar(&cfg.RaftLog, "raft-log", "", "the `store` for the new node's Raft log: bolt or pebble (default: bolt)")
	cmd.Flags().StringVar(&cfg.Name, "name", "", "the new node's `name` (default: the one that it is first served with)")
	_ = cmd.MarkFlagRequired("data")
	command.AddJSONFlag(cmd)
	return cmd
}

// showFounded reports a restore or a recovery.
func showFounded(cmd *cobra.Command, dir, id string) error {
	return command.Show(cmd, struct {
		ClusterID string `json:"cluster_id"`
	}{id}, func(w io.Writer) {
		output.Row(w, fmt.Sprintf("%s is now the only node of cluster %s. Every consumer is paused, and every token suspended.", dir, id))
		output.Row(w, "Start it with `logd serve`, let empty nodes join it, confirm the tokens with `logd token confirm`, and run `logd consumer resume --restored`.")
	})
}
