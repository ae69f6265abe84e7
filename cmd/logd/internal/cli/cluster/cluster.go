package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/server/engine"
)

// initPatience is how long `cluster init` waits for its node to start.
const initPatience = 10 * time.Second

func Command() *cobra.Command {
	remote := []*cobra.Command{
		{
			Use:   "init",
			Short: "Found a cluster of a node and its peers",
			Long: `Found a cluster of the node at --addr and its --peers, once they are all up.
It is needed once, and does no harm if repeated.`,
			Example: "  logd cluster init --addr 127.0.0.1:7400",
			Args:    cobra.NoArgs,
			RunE: command.WithPatience(initPatience, changeCluster(func(c *client.Client, ctx context.Context, _ string) (api.Cluster, error) {
				return c.InitCluster(ctx)
			})),
		},
		statusCommand(),
		removeCommand(),
		{
			Use:   "replace MEMBER",
			Short: "Give a lost node's place to an empty one",
			Long: `Give the place of a member that has lost its data to the empty node that is waiting
under its name. That node gets its vote when it has caught up.`,
			Example: "  logd cluster replace n2",
			Args:    cobra.ExactArgs(1),
			RunE:    command.WithClient(changeCluster((*client.Client).ReplaceMember)),
		},
		{
			Use:     "transfer [MEMBER]",
			Short:   "Hand leadership to a node, or to any other",
			Example: "  logd cluster transfer n3",
			Args:    cobra.MatchAll(cobra.MaximumNArgs(1), command.NoEmptyArgs),
			RunE:    command.WithClient(changeCluster((*client.Client).TransferLeadership)),
		},
		{
			Use:   "verify",
			Short: "Check that every node holds the same data",
			Long: `Have every node read its whole store as of one entry, and compare the hashes. Writes
go on meanwhile. It fails unless every node answers, and all agree.`,
			Example: "  logd cluster verify",
			Args:    cobra.NoArgs,
			RunE:    command.WithClient(verifyCluster),
		},
	}
	for _, verb := range remote {
		command.AddClientFlags(verb)
	}
	return command.Group("cluster", "Found, inspect and repair a cluster", append(remote, recoverCommand())...)
}

func removeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove MEMBER",
		Short: "Take a node out of the cluster for good",
		Long: `Take a node out of the cluster. It can come back only with an empty data directory.
This is refused if the voters that are up would no longer be a majority.`,
		Example: "  logd cluster remove n4",
		Args:    cobra.ExactArgs(1),
		RunE: command.WithClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
			s, err := c.ClusterStatus(cmd.Context())
			if err != nil {
				return err
			}
			remove := changeCluster((*client.Client).RemoveMember)
			if !slices.ContainsFunc(s.Members, func(m api.MemberStatus) bool { return m.Name == args[0] }) {
				if yes, _ := cmd.Flags().GetBool("yes"); yes && !command.DryRun(cmd) {
					return remove(cmd, c, args) // The cluster tells a repeat from an unknown name.
				}
				return fmt.Errorf("node %s knows no member named %q; `logd cluster status` lists them", s.Name, args[0])
			}
			if ok, err := command.Confirm(cmd, "Remove it?", s, func(w io.Writer) {
				writeStatus(w, s)
				output.Linef(w, "\nThis takes %s out, which leaves %s. It can come back only with an empty data directory.", args[0], output.Count(len(s.Members)-1, "member"))
			}); !ok {
				return err
			}
			return remove(cmd, c, args)
		}),
	}
	command.AddConfirmFlags(cmd)
	return cmd
}

func changeCluster(change func(c *client.Client, ctx context.Context, name string) (api.Cluster, error)) command.ClientRun {
	return func(cmd *cobra.Command, c *client.Client, args []string) error {
		cluster, err := change(c, cmd.Context(), strings.Join(args, ""))
		if err != nil {
			return err
		}
		return command.Show(cmd, cluster, func(w io.Writer) {
			output.Row(w, "NAME", "ROLE", "PEER ADDRESS", "ID")
			for _, m := range cluster.Members {
				output.Row(w, m.Name, role(m, cluster.Leader), m.Address, m.ID)
			}
		})
	}
}

func role(m api.Member, leader string) string {
	switch {
	case m.Name == leader:
		return "leader"
	case m.Voter:
		return "voter"
	}
	return "catching up"
}

func verifyCluster(cmd *cobra.Command, c *client.Client, _ []string) error {
	v, err := c.VerifyCluster(cmd.Context())
	if err != nil {
		return err
	}
	var hashes []string
	err = command.Show(cmd, v, func(w io.Writer) {
		output.Row(w, "NAME", fmt.Sprintf("HASH AT ENTRY %d", v.Index))
		for _, m := range v.Members {
			output.Row(w, m.Name, m.Hash+m.Error)
		}
	})
	for _, m := range v.Members {
		if m.Hash != "" && !slices.Contains(hashes, m.Hash) {
			hashes = append(hashes, m.Hash)
		}
	}
	switch {
	case err != nil || v.Agree:
		return err
	case len(hashes) > 1:
		return errors.New("the nodes differ; stop the one that stands alone, keep a copy of its data directory, and replace it")
	}
	return errors.New("not every node gave a hash; verify again when all are up")
}

func recoverCommand() *cobra.Command {
	var cfg replica.Config
	cmd := &cobra.Command{
		Use:   "recover --data DIR",
		Short: "Bring back a cluster that has lost its majority for good",
		Long: `Make a stopped node the only member of a new cluster, with all that it holds. It first
says what may be lost. Run it with --dry-run on every survivor, to find the best one.

This begins a new history, in which every consumer is paused, and every token
suspended until "logd token confirm".`,
		Example: `  logd cluster recover --data logd-data --dry-run
  logd cluster recover --data logd-data --yes`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			plan, err := replica.PlanRecovery(cmd.Context(), cfg)
			if err != nil {
				return err
			}
			preview := struct {
				Plan string `json:"plan"`
			}{fmt.Sprint(plan)}
			if ok, err := command.Confirm(cmd, "Recover this node?", preview, func(w io.Writer) { output.Linef(w, "%s", strings.TrimSpace(preview.Plan)) }); !ok {
				return err
			}
			done, err := engine.Recover(cmd.Context(), cfg)
			if err != nil {
				return err
			}
			return showFounded(cmd, cfg.Dir, done.Cluster)
		},
	}
	cmd.Flags().StringVar(&cfg.Dir, "data", "", "the stopped node's data `directory`")
	command.AddConfirmFlags(cmd)
	command.AddJSONFlag(cmd)
	_ = cmd.MarkFlagRequired("data")
	return cmd
}
