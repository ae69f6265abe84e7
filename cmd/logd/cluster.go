package main

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/wire"
)

// initPatience is how long `cluster init` waits for its node to start.
const initPatience = 10 * time.Second

func clusterCommand() *cobra.Command {
	cmd := noun("cluster", "Found and inspect a cluster",
		&cobra.Command{
			Use:   "init",
			Short: "Found a cluster of a node and its peers",
			Long: `Found a cluster of the node at --addr and its --peers, once they are all up.
It is needed once, and does no harm if repeated.`,
			Example: "  logd cluster init --addr 127.0.0.1:7400",
			Args:    cobra.NoArgs,
			RunE:    showCluster(wire.InitCluster, initPatience),
		},
		&cobra.Command{
			Use:     "status",
			Short:   "Show the leader and the members",
			Example: "  logd cluster status --addr 127.0.0.1:7400,127.0.0.1:7401 --json",
			Args:    cobra.NoArgs,
			RunE:    showCluster(wire.GetCluster, connectPatience),
		},
	)
	addClientFlags(cmd)
	return cmd
}

func showCluster(op wire.Typed[wire.Empty, api.Cluster], patience time.Duration) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		conn, err := connect(cmd, patience)
		if err != nil {
			return err
		}
		defer conn.Close()
		cluster, err := op.Call(cmd.Context(), conn, &wire.Empty{})
		if err != nil {
			return err
		}
		return show(cmd, cluster, func(w io.Writer) { writeCluster(w, cluster) })
	}
}

func writeCluster(w io.Writer, c *api.Cluster) {
	if c.ClusterID == "" {
		fmt.Fprintf(w, "Node %s belongs to no cluster yet. Run `logd cluster init` once all its peers are up.\n", c.Name)
		return
	}
	row(w, "Cluster", c.ClusterID)
	row(w, "Seen from", c.Name)
	row(w, "Leader", c.Leader)
	row(w, "Head", c.Head)
	row(w)
	row(w, "NAME", "ROLE", "PEER ADDRESS", "ID")
	for _, m := range c.Members {
		role := "voter"
		if m.Name == c.Leader {
			role = "leader"
		} else if !m.Voter {
			role = "catching up"
		}
		row(w, m.Name, role, m.Address, m.ID)
	}
}
