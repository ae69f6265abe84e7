package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/internal/rpc"
)

const (
	statusInterval = 200 * time.Millisecond
	// healthyLag is the most lag that counts as caught up. The members are read at
	// different moments, so a busy cluster always shows some.
	healthyLag = 100
)

func statusCommand() *cobra.Command {
	var wait time.Duration
	var voters int
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the leader and each member's state",
		Long: `Show the leader, and each member's lag, free disk and progress in catching up.
It needs no quorum.`,
		Example: `  logd cluster status --addr 127.0.0.1:7400,127.0.0.1:7401 --json
  logd cluster status --wait 10m --voters 3`,
		Annotations: command.PrintsJSON("the status"),
		RunE: func(cmd *cobra.Command, args []string) error {
			deadline := time.Now().Add(wait)
			return command.WithClientWait(max(wait, command.ConnectWait), func(cmd *cobra.Command, c *command.Client, _ []string) (*command.Result, error) {
				for {
					s, err := c.ClusterStatus(cmd.Context())
					if err != nil {
						return nil, err
					}
					if wait > 0 || voters > 0 {
						err = checkHealthy(s, voters)
					}
					if err == nil || time.Now().After(deadline) || !rpc.Sleep(cmd.Context(), statusInterval) {
						// The status is printed even if the cluster is unhealthy.
						return nil, errors.Join(command.NewResult(s, func(w io.Writer) { writeStatus(w, s) }).Print(cmd), err)
					}
				}
			})(cmd, args)
		},
	}
	command.DurationVar(cmd, &wait, "wait", 0, "wait up to this `duration` for a leader, and for every member to be up, voting and caught up; fail if they are not")
	cmd.Flags().IntVar(&voters, "voters", 0, "make the checks of --wait, and require at least this `number` of members")
	return cmd
}

func checkHealthy(s api.ClusterStatus, voters int) error {
	if s.Leader == "" {
		return fmt.Errorf("node %s knows no leader", s.Name)
	}
	for _, m := range s.Members {
		if !m.Reachable {
			return fmt.Errorf("node %s is unreachable", m.Name)
		} else if !m.Voter || m.Snapshot != nil || m.Lag > healthyLag {
			return fmt.Errorf("node %s is still catching up", m.Name)
		}
	}
	if len(s.Members) < voters {
		return fmt.Errorf("the cluster has %d members, and not %d; the log of a node that is missing says why", len(s.Members), voters)
	}
	return nil
}

func writeStatus(w io.Writer, s api.ClusterStatus) {
	if len(s.Members) == 0 {
		output.Row(w, fmt.Sprintf("Node %s is not a member of a cluster: %s.", s.Name, s.Problem))
		return
	}
	output.Row(w, "Cluster", s.ClusterID)
	output.Row(w, "Seen from", s.Name)
	output.Row(w, "Leader", cmp.Or(s.Leader, "none: "+s.Problem))
	output.Row(w, "Head", s.Head)
	output.Row(w)
	output.Row(w, "NAME", "ROLE", "PEER ADDRESS", "LAG", "DISK FREE", "STATE")
	for _, m := range s.Members {
		if m.Reachable {
			output.Row(w, m.Name, role(m.Member, s.Leader), m.Address, m.Lag, output.Bytes(m.DiskFreeBytes), memberState(m, s))
		} else {
			output.Row(w, m.Name, role(m.Member, s.Leader), m.Address, "", "", "unreachable: "+m.Error)
		}
	}
}

func memberState(m api.MemberStatus, s api.ClusterStatus) string {
	switch p := m.Snapshot; {
	case p != nil:
		return fmt.Sprintf("receiving a snapshot: %s of %s (%d%%)", output.Bytes(p.ReceivedBytes), output.Bytes(p.TotalBytes), 100*p.ReceivedBytes/max(p.TotalBytes, 1))
	case m.LowDisk:
		return "disk nearly full: appends are refused"
	case m.FeatureVersion > s.FeatureVersion && slices.ContainsFunc(s.Members, func(other api.MemberStatus) bool { return other.FeatureVersion < m.FeatureVersion }):
		// The cluster's own version rises only a moment after the last member's.
		return "up, and newer than the rest"
	}
	return "up"
}
