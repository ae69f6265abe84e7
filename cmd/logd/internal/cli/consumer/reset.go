package consumer

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/internal/protocol/wire"
)

func resetCommand() *cobra.Command {
	var reset api.Reset
	var byEventTime bool
	cmd := &cobra.Command{
		Use:   "reset CONSUMER --to WHERE",
		Short: "Move a consumer's checkpoints",
		Long: `Move a consumer's checkpoints, also while its instances run. Moving back delivers
records again, and moving forward skips them. Each move is shown first, and no more
is done than was shown. Skipped records count as undelivered.

A running consumer may advance before you answer, and so repeat more than was shown.
Then the reset is refused: pause the consumer first. With --yes it goes ahead.

A time is RFC 3339, Unix seconds, or how long ago, like 15m or 7d.`,
		Example: `  logd consumer reset mail --to since:2h --dry-run
  logd consumer reset mail --to latest --yes
  logd consumer reset mail --topic orders --partition 3 --to after:1200`,
		Annotations: command.PrintsJSON("the report"),
		RunE: command.WithLookup(Find, func(cmd *cobra.Command, c *command.Client, before api.Report) (*command.Result, error) {
			if byEventTime {
				reset.To.By = api.ByEventTime
			}
			dryRun := reset
			dryRun.DryRun = true
			preview, err := c.Consumer(before.Type, before.Name).Reset(cmd.Context(), dryRun)
			if err != nil {
				return nil, err
			}
			if preview.Reset == nil {
				return nil, errors.New("the node is too old to show what a reset would do; upgrade the nodes first")
			}
			if ok, err := command.Confirm(cmd, "Reset it?", preview, func(w io.Writer) { writeResetEffect(w, preview) }); !ok {
				return nil, err
			}
			req := &wire.ResetRequest{ConsumerKey: before.ConsumerKey, Reset: reset}
			req.Preview = preview.Reset.Preview
			after, err := wire.Reset.Call(cmd.Context(), c.Conn, req)
			if command.Yes(cmd) && errors.Is(err, api.ErrConflict) {
				output.Linef(cmd.ErrOrStderr(), "The consumer has advanced since that preview, so the figures have changed.")
				req.Preview = ""
				after, err = wire.Reset.Call(cmd.Context(), c.Conn, req)
			}
			return stateResult(after, err)
		}),
	}
	command.ParsedVar(cmd, &reset.To, "to", command.ParseStart, "`where` to: "+command.StartForms)
	cmd.Flags().BoolVar(&byEventTime, "by-event-time", false, "compare since:TIME with event times, and not with commit times")
	command.ParsedVar(cmd, &reset.Topic, "topic", command.ParseText, "move only this `topic`")
	command.ParsedVar(cmd, &reset.Partition, "partition", command.Optional(command.ParsePartition), "move only this `partition` of --topic")
	cmd.Flags().BoolVar(&reset.Force, "force", false, "move a projection or saga back, although it will apply records twice")
	_ = cmd.MarkFlagRequired("to")
	command.TypedOnly(cmd, "to", "by-event-time", "topic", "partition", "force")
	command.AddConfirmFlags(cmd)
	return cmd
}

func writeResetEffect(w io.Writer, r api.Report) {
	effect := r.Reset
	if len(effect.Moves) > 0 {
		output.Row(w, "TOPIC", "PARTITION", "CHECKPOINT", "MOVES TO", "GOES BACK OVER", "SKIPS")
		for _, m := range effect.Moves {
			output.Row(w, m.Topic, m.Partition, m.From, m.To, m.Repeated, m.PassedOver)
		}
		output.Row(w)
	}
	output.Linef(w, "%s goes back over %s, and skips %d.", r.ConsumerKey, output.Count(effect.Repeated, "record"), effect.PassedOver)
	if effect.DroppedJobs > 0 {
		output.Linef(w, "That drops %s in flight or waiting.", output.Count(effect.DroppedJobs, "job"))
	}
}
