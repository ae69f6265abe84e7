package consumer

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

// rebuildPollInterval is how often the progress of a rebuild is read.
const rebuildPollInterval = 200 * time.Millisecond

func rebuildCommand() *cobra.Command {
	var rebuild api.Rebuild
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "rebuild CONSUMER",
		Short: "Replay a projection, or roll a version back",
		Long: `Have a projection's instances replay its topics from the start.

On a terminal this shows their progress, and Ctrl-C leaves the rebuild running.
Elsewhere it returns once the rebuild has started, unless there is a --wait.

--to-version rolls a consumer of any type back to an earlier version. A projection then
replays, unless that version's instances are still keeping its tables up to date.`,
		Example: `  logd consumer rebuild balances
  logd consumer rebuild balances --yes --wait 1h`,
		Annotations: command.PrintsJSON("the report"),
		RunE: command.WithLookup(Find, func(cmd *cobra.Command, c *command.Client, r api.Report) (*command.Result, error) {
			if r.Type == api.Saga && rebuild.Version == 0 {
				return nil, fmt.Errorf("the state of %s records its decisions, so it cannot be rebuilt", r.ConsumerKey)
			}
			if r.Type != api.Projection && rebuild.Version == 0 {
				return nil, fmt.Errorf("only a projection is rebuilt; use `logd consumer reset %s --to earliest`", r.ConsumerKey)
			}
			if ok, err := command.Confirm(cmd, "Rebuild it?", r, func(w io.Writer) { writeRebuildPlan(w, r, rebuild) }); !ok {
				return nil, err
			}
			started, err := wire.Rebuild.Call(cmd.Context(), c.Conn, &wire.RebuildRequest{ConsumerKey: r.ConsumerKey, Rebuild: rebuild})
			if err != nil {
				return nil, err
			}
			if r = *started; wait > 0 || output.CanRedraw(cmd.ErrOrStderr()) {
				r, err = followRebuild(cmd, c, r, wait)
			}
			switch {
			case err != nil && wait > 0:
				return nil, fmt.Errorf("the rebuild of %s goes on, with %s pending: %w", r.ConsumerKey, output.Count(remaining(r), "record"), err)
			case wait > 0 && r.State != api.Running:
				return nil, fmt.Errorf("%s is %s before its rebuild is done; see `logd consumer show %[1]s`", r.ConsumerKey, DescribeState(r))
			}
			return stateResult(&r, nil)
		}),
	}
	command.ParsedVar(cmd, &rebuild.Version, "to-version", command.ParsePositive[int], "make this `number` the consumer's version, to roll it back")
	cmd.Flags().BoolVar(&rebuild.Force, "force", false, "rebuild although retention has removed records that it once applied")
	cmd.Flags().BoolVar(&rebuild.EmitAgain, "emit-again", false, "have it append to other topics a second time, as if it had never run")
	command.DurationVar(cmd, &wait, "wait", 0, "wait up to this `duration` for the rebuild to finish; fail if it has not")
	command.TypedOnly(cmd, "to-version", "force", "emit-again")
	command.AddConfirmFlags(cmd)
	return cmd
}

func writeRebuildPlan(w io.Writer, r api.Report, rebuild api.Rebuild) {
	if rebuild.Version > 0 && (r.Type != api.Projection || rebuild.Version == output.OrZero(r.Rebuild).ServingVersion) {
		output.Linef(w, "%s goes from version %d to %d, and instances of any other stand idle. Nothing is replayed.", r.ConsumerKey, r.Settings.Version, rebuild.Version)
		return
	}
	output.Linef(w, "%s replays %s from the start.", r.ConsumerKey, strings.Join(r.Settings.Topics, ", "))
	if rebuild.Version > 0 {
		output.Linef(w, "Its version goes from %d to %d, and in the end instances of any other stand idle.", r.Settings.Version, rebuild.Version)
	}
	if len(r.Settings.Tables) > 0 {
		output.Linef(w, "Readers keep the old %s until the replay has caught up and replaces it.", strings.Join(r.Settings.Tables, ", "))
	}
	if output.OrZero(r.Settings.ResetHook) {
		output.Linef(w, "Its own store is cleared first, and is incomplete until the replay has caught up.")
	}
	if rebuild.EmitAgain {
		output.Linef(w, "Every record that it has appended to other topics is appended a second time.")
	}
	if len(r.Consulted) > 0 && output.OrZero(r.Settings.ReadAgain) {
		output.Linef(w, "Its handlers decide again on what %s hold today, so its rows may change.", strings.Join(r.Consulted, ", "))
	}
	if rebuild.Force {
		output.Linef(w, "Whatever it made of records that retention has removed is lost.")
	}
	if Owners(r.Topics...) == 0 {
		output.Linef(w, "No instance owns its partitions, and nothing is replayed until one does.")
	}
}

// followRebuild draws a progress bar until the rebuild ends or limit, if it is not 0, has
// passed. It returns the last report that it read, even with an error.
func followRebuild(cmd *cobra.Command, c *command.Client, r api.Report, limit time.Duration) (api.Report, error) {
	ctx := cmd.Context()
	if limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit, api.ErrWaitTimeout.Errorf("--wait has passed"))
		defer cancel()
	}
	total := max(remaining(r), 1)
	bar := output.NewProgress(cmd.ErrOrStderr(), "Rebuilding", total)
	defer bar.Close()
	for r.State == api.Rebuilding {
		label := "Rebuilding"
		if Owners(r.Topics...) == 0 {
			label = "Waiting for an instance"
		}
		// Stop short of the total: more records can arrive, and a full bar is never redrawn.
		bar.Set(min(max(total-remaining(r), 0), total-1), label)
		rpc.Sleep(ctx, rebuildPollInterval)
		next, err := c.Consumer(r.Type, r.Name).Report(ctx)
		switch {
		case err == nil:
			r = next
		case ctx.Err() != nil:
			return r, context.Cause(ctx)
		case !rpc.IsRetryable(err):
			return r, err
		}
	}
	return r, nil
}

func isRebuilding(r api.Report) bool { return r.Rebuild != nil && r.Rebuild.Finished.IsZero() }

func remaining(r api.Report) int64 { return output.OrZero(r.Rebuild).Remaining }

// onlySuperseded reports whether every running instance has an outdated version. The
// server suggests a command only in that case.
func onlySuperseded(r api.Report) bool { return output.OrZero(r.Superseded).Command != "" }

// writeVersions writes the rows about a rebuild, and about instances of other versions.
func writeVersions(w io.Writer, r api.Report) {
	switch b := r.Rebuild; {
	case isRebuilding(r):
		output.Row(w, "Rebuild", fmt.Sprintf("under way, with %d of %s replayed", b.Records-b.Remaining, output.Count(b.Records, "record")))
		if b.Incomplete {
			output.Row(w, "Readers see", "incomplete read models, until the rebuild ends")
		}
		if b.ServingVersion != 0 {
			output.Row(w, "Readers see", fmt.Sprintf("the tables of version %d, which its instances keep current", b.ServingVersion))
		}
	case b != nil:
		output.Row(w, "Rebuilt", b.Finished)
	}
	switch s := r.Superseded; {
	case onlySuperseded(r):
		output.Row(w, "Superseded", fmt.Sprintf("only instances of version %d are there, and none of version %d", s.Version, r.Settings.Version))
		output.Row(w, fmt.Sprintf("To go to version %d", s.Version), s.Command)
	case s != nil:
		output.Row(w, "Superseded", fmt.Sprintf("%s, up to version %d", output.Count(s.Instances, "instance"), s.Version))
	}
}
