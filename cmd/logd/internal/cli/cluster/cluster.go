// Package cluster has the commands "logd cluster", "logd backup" and "logd restore".
package cluster

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
)

// initWait is how long "cluster init" waits for its node to start.
const initWait = 10 * time.Second

// Commands returns this package's top-level commands.
func Commands() []*cobra.Command {
	group := command.Group("cluster", "Found, inspect and repair a cluster",
		&cobra.Command{
			Use:   "init",
			Short: "Found a cluster of a node and its peers",
			Long: `Found a cluster of the node at --addr and its --peers, once they are all up.
It is needed once, and does no harm if repeated.`,
			Example:     "  logd cluster init --addr 127.0.0.1:7400",
			Annotations: command.PrintsJSON("the cluster"),
			RunE: command.WithClientWait(initWait, func(cmd *cobra.Command, c *command.Client, _ []string) (*command.Result, error) {
				return membersResult(c.InitCluster(cmd.Context()))
			}),
		},
		statusCommand(),
		removeCommand(),
		&cobra.Command{
			Use:   "replace MEMBER",
			Short: "Replace a lost node with an empty one",
			Long: `Replace a member that has lost its data with the empty node that is waiting under
the same name. That node becomes a voter when it has caught up.`,
			Example:     "  logd cluster replace n2",
			Annotations: command.PrintsJSON("the cluster"),
			RunE: command.WithClient(func(cmd *cobra.Command, c *command.Client, args []string) (*command.Result, error) {
				return membersResult(c.ReplaceMember(cmd.Context(), args[0]))
			}),
		},
		&cobra.Command{
			Use:         "transfer [MEMBER]",
			Short:       "Transfer leadership to that node, or any other",
			Example:     "  logd cluster transfer n3",
			Annotations: command.PrintsJSON("the cluster"),
			Args:        cobra.MatchAll(cobra.MaximumNArgs(1), command.NoEmptyArgs),
			RunE: command.WithClient(func(cmd *cobra.Command, c *command.Client, args []string) (*command.Result, error) {
				return membersResult(c.TransferLeadership(cmd.Context(), strings.Join(args, "")))
			}),
		},
		&cobra.Command{
			Use:   "verify",
			Short: "Check that every node holds the same data",
			Long: `Have every node hash its whole store as of one Raft entry, and compare the hashes.
Writes continue meanwhile. It fails unless every node answers, and all agree.`,
			Example:     "  logd cluster verify",
			Annotations: command.PrintsJSON("{index, agree, members}"),
			RunE:        command.WithClient(verify),
		},
	)
	for _, cmd := range group.Commands() {
		command.AddClientFlags(cmd)
	}
	group.AddCommand(recoverCommand()) // It works on a data directory, without a server.
	return []*cobra.Command{group, backupCommand(), restoreCommand()}
}

func removeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove MEMBER",
		Short: "Remove a node from the cluster permanently",
		Long: `Remove a node from the cluster. It can come back only with an empty data directory.
This is refused if the voters that are up and have caught up would no longer be a majority.`,
		Example:     "  logd cluster remove n4",
		Annotations: command.PrintsJSON("the cluster; the status for --dry-run"),
		RunE: command.WithClient(func(cmd *cobra.Command, c *command.Client, args []string) (*command.Result, error) {
			s, err := c.ClusterStatus(cmd.Context())
			if err != nil {
				return nil, err
			}
			// With --yes, an unknown name is sent anyway: only the cluster can tell a
			// repeated removal, which succeeds, from a mistake.
			if slices.ContainsFunc(s.Members, func(m api.MemberStatus) bool { return m.Name == args[0] }) {
				if ok, err := command.Confirm(cmd, "Remove it?", s, func(w io.Writer) {
					writeStatus(w, s)
					output.Linef(w, "\nThis takes %s out, which leaves %s. It can come back only with an empty data directory.", args[0], output.Count(len(s.Members)-1, "member"))
				}); !ok {
					return nil, err
				}
			} else if !command.Yes(cmd) || command.DryRun(cmd) {
				return nil, fmt.Errorf("node %s knows no member named %q; `logd cluster status` lists them", s.Name, args[0])
			}
			return membersResult(c.RemoveMember(cmd.Context(), args[0]))
		}),
	}
	command.AddConfirmFlags(cmd)
	return cmd
}

// membersResult lists the members that a change to the cluster returned.
func membersResult(cluster api.Cluster, err error) (*command.Result, error) {
	return command.NewResult(cluster, func(w io.Writer) {
		output.Row(w, "NAME", "ROLE", "PEER ADDRESS", "ID")
		for _, m := range cluster.Members {
			output.Row(w, m.Name, role(m, cluster.Leader), m.Address, m.ID)
		}
	}), err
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

// verify prints the hashes itself, because they are wanted most when it fails.
func verify(cmd *cobra.Command, c *command.Client, _ []string) (*command.Result, error) {
	v, err := c.VerifyCluster(cmd.Context())
	if err != nil {
		return nil, err
	}
	err = command.NewResult(v, func(w io.Writer) {
		output.Row(w, "NAME", fmt.Sprintf("HASH AT ENTRY %d", v.Index))
		for _, m := range v.Members {
			output.Row(w, m.Name, m.Hash+m.Error)
		}
	}).Print(cmd)
	var hashes []string
	for _, m := range v.Members {
		if m.Hash != "" && !slices.Contains(hashes, m.Hash) {
			hashes = append(hashes, m.Hash)
		}
	}
	switch {
	case err != nil || v.Agree:
		return nil, err
	case len(hashes) > 1:
		return nil, errors.New("the nodes differ; stop the one whose hash no other has, keep a copy of its data directory, and replace it")
	}
	return nil, errors.New("not every node gave a hash; verify again when all are up")
}
