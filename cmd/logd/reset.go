package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/wire"
)

func resetCommand() *cobra.Command {
	var reset api.Reset
	var byEventTime bool
	cmd := &cobra.Command{
		Use:   "reset CONSUMER --to WHERE",
		Short: "Move a consumer's checkpoints",
		Long: `Move a consumer's checkpoints, also while its instances run. Moving back delivers
records again, and moving forward skips them. Each move is shown first.

A time is RFC 3339, Unix seconds, or how long ago, like 15m or 7d.`,
		Example: `  logd consumer reset mail --to since:2h --dry-run
  logd consumer reset mail --to latest --yes
  logd consumer reset mail --topic orders --partition 3 --to after:1200`,
		Args: cobra.ExactArgs(1),
		RunE: withConsumer(func(cmd *cobra.Command, c *client.Client, before api.Report) error {
			if byEventTime {
				reset.To.By = api.ByEventTime
			}
			trial := reset
			trial.DryRun = true
			after, err := c.Consumer(before.Type, before.Name).Reset(cmd.Context(), trial)
			if err != nil {
				return err
			}
			if ok, err := approve(cmd, "Reset it?", after, func(w io.Writer) { writeMoves(w, before, after) }); !ok {
				return err
			}
			return operate(cmd, c, wire.Reset, &wire.ResetRequest{ConsumerKey: before.ConsumerKey, Reset: reset})
		}),
	}
	parsedVar(cmd, &reset.To, "to", parseStart, "`where` to: "+startForms)
	cmd.Flags().BoolVar(&byEventTime, "by-event-time", false, "have since:TIME go by the producers' times")
	parsedVar(cmd, &reset.Topic, "topic", parseText, "move only this `topic`")
	parsedVar(cmd, &reset.Partition, "partition", optional(parsePartition), "move only this `partition` of --topic")
	cmd.Flags().BoolVar(&reset.Force, "force", false, "move a projection back, although it will apply records twice")
	_ = cmd.MarkFlagRequired("to")
	typedOnly(cmd, "to", "by-event-time", "topic", "partition", "force")
	addApprovalFlags(cmd)
	return cmd
}

// writeMoves lists the partitions that differ between two reports.
func writeMoves(w io.Writer, before, after api.Report) {
	type place struct {
		topic     string
		partition int
	}
	was := map[place]api.PartitionProgress{}
	for _, t := range before.Topics {
		for _, p := range t.Partitions {
			was[place{t.Topic, p.Partition}] = p
		}
	}
	var again, skipped int64
	moves := 0
	for _, t := range after.Topics {
		for _, p := range t.Partitions {
			old := was[place{t.Topic, p.Partition}]
			if old.Checkpoint == p.Checkpoint {
				continue
			}
			if moves++; moves == 1 {
				row(w, "TOPIC", "PARTITION", "CHECKPOINT", "MOVES TO", "PENDING", "BECOMES")
			}
			row(w, t.Topic, p.Partition, old.Checkpoint, p.Checkpoint, old.Pending, p.Pending)
			change := orZero(p.Pending) - orZero(old.Pending)
			again, skipped = again+max(change, 0), skipped+max(-change, 0)
		}
	}
	if moves == 0 {
		say(w, "No checkpoint of %s moves, as things stand.", after.ConsumerKey)
	} else {
		say(w, "\n%s goes back over %s, and skips %d.", after.ConsumerKey, count(again, "record"), skipped)
	}
}
