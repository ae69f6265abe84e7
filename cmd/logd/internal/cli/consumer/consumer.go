package consumer

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

func Command() *cobra.Command {
	cmd := command.ClientGroup("consumer", "Inspect and operate projections, routes, groups and queues",
		listConsumersCommand(),
		&cobra.Command{
			Use: "show CONSUMER", Short: "Show a consumer's state, its partitions, and why it is halted",
			Example: "  logd consumer show route/mail", Args: cobra.ExactArgs(1),
			RunE: withConsumer(func(cmd *cobra.Command, c *client.Client, r api.Report) error {
				return command.Show(cmd, r, func(w io.Writer) {
					writeReport(w, r)
					writePartitions(w, r)
					writeHalt(cmd.Context(), w, c, r)
				})
			}),
		},
		skippedCommand(),
		pauseCommand(),
		resumeCommand(),
		pastPoisonCommand(),
		pastGapCommand(),
		resetCommand(),
		rebuildCommand(),
		deleteConsumerCommand(),
	)
	cmd.Long = cmd.Short + `.

A CONSUMER is TYPE/NAME, like route/mail, or just the name if no other type has it.`
	return cmd
}

// withConsumer looks up the consumer that the first argument names.
func withConsumer(run func(*cobra.Command, *client.Client, api.Report) error) func(*cobra.Command, []string) error {
	return command.WithClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
		r, err := Find(cmd.Context(), c, args[0])
		if err != nil {
			return err
		}
		return run(cmd, c, r)
	})
}

func Find(ctx context.Context, c *client.Client, name string) (found api.Report, err error) {
	if kind, rest, ok := strings.Cut(name, "/"); ok {
		return c.Consumer(api.ConsumerType(kind), rest).Report(ctx)
	}
	reports, err := c.Consumers(ctx)
	if err != nil {
		return found, err
	}
	var keys []string
	for _, r := range reports {
		if r.Name == name {
			found, keys = r, append(keys, r.String())
		}
	}
	switch len(keys) {
	case 0:
		return found, api.ErrConsumerNotFound.Errorf("there is no consumer named %q; `logd consumer list` lists them", name)
	case 1:
		return found, nil
	}
	return found, exit.Usage(fmt.Errorf("%q names more than one consumer; write %s", name, strings.Join(keys, " or ")))
}

// operate changes a consumer, and says how it stands afterwards.
func operate[In any](cmd *cobra.Command, c *client.Client, op wire.Typed[In, api.Report], req *In) error {
	r, err := op.Call(cmd.Context(), (*rpc.Conn)(c), req)
	if err != nil {
		return err
	}
	return showState(cmd, *r)
}

func showState(cmd *cobra.Command, r api.Report) error {
	return command.Show(cmd, r, func(w io.Writer) {
		output.Linef(w, "%s is %s, with %s pending.", r.ConsumerKey, DescribeState(r), output.Count(Pending(r), "record"))
	})
}

func pauseCommand() *cobra.Command {
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "pause CONSUMER",
		Short: "Stop handing out a consumer's records",
		Example: `  logd consumer pause mail
  logd consumer pause projection/balances --wait 30s`,
		Args: cobra.ExactArgs(1),
		RunE: withConsumer(func(cmd *cobra.Command, c *client.Client, r api.Report) error {
			return operate(cmd, c, wire.Pause, &wire.PauseRequest{ConsumerKey: r.ConsumerKey, Wait: wait})
		}),
	}
	command.DurationVar(cmd, &wait, "wait", 0, "wait this `long`, at most 1m, for every instance to commit what it has in hand; fail, still paused, if one has not")
	return cmd
}

func resumeCommand() *cobra.Command {
	var restored bool
	cmd := &cobra.Command{
		Use:   "resume CONSUMER",
		Short: "End a pause, or try a poison record again",
		Example: `  logd consumer resume mail
  logd consumer resume --restored`,
		Args: func(cmd *cobra.Command, args []string) error {
			if restored {
				return cobra.NoArgs(cmd, args)
			}
			return cobra.ExactArgs(1)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if restored {
				return command.WithClient(resumeRestored)(cmd, args)
			}
			return withConsumer(func(cmd *cobra.Command, c *client.Client, r api.Report) error {
				return operate(cmd, c, wire.Resume, &r.ConsumerKey)
			})(cmd, args)
		},
	}
	cmd.Flags().BoolVar(&restored, "restored", false, "in place of CONSUMER: all that a restore paused, and none that was paused on purpose")
	return cmd
}

func resumeRestored(cmd *cobra.Command, c *client.Client, _ []string) error {
	reports, err := c.Consumers(cmd.Context())
	if err != nil {
		return err
	}
	for i, r := range reports {
		if !r.PausedByRestore {
			continue
		}
		after, err := wire.Resume.Call(cmd.Context(), (*rpc.Conn)(c), &r.ConsumerKey)
		if err != nil {
			return fmt.Errorf("resume %s: %w", r.ConsumerKey, err)
		}
		reports[i] = *after
	}
	return command.Show(cmd, wire.ConsumerList{Consumers: reports}, func(w io.Writer) { writeConsumers(w, reports) })
}

func pastPoisonCommand() *cobra.Command {
	var position api.Position
	cmd := &cobra.Command{
		Use:   "resume-past-poison CONSUMER",
		Short: "Skip the record that a consumer is halted on",
		Long: `Show the record that a consumer is halted on, and skip just that one. It stays in its
topic, and "logd consumer skipped" lists it.`,
		Example: `  logd consumer resume-past-poison mail
  logd consumer resume-past-poison mail --position 42 --yes`,
		Args: cobra.ExactArgs(1),
		RunE: withConsumer(func(cmd *cobra.Command, c *client.Client, r api.Report) error {
			if err := needHalt(r, api.HaltPoison); err != nil {
				return err
			}
			if position > 0 && position != r.Halt.Position {
				return api.ErrWrongState.Errorf("%s is halted on position %d, and not %d", r.ConsumerKey, r.Halt.Position, position)
			}
			if ok, err := command.Confirm(cmd, "Skip it?", r, func(w io.Writer) {
				output.Linef(w, "%s will never apply this record.", r.ConsumerKey)
				writeCause(cmd.Context(), w, c, r.Halt)
			}); !ok {
				return err
			}
			return operate(cmd, c, wire.ResumePastPoison, &wire.PastPoisonRequest{ConsumerKey: r.ConsumerKey, Position: r.Halt.Position})
		}),
	}
	command.ParsedVar(cmd, &position, "position", command.ParsePositive[api.Position], "refuse unless it is halted on this `position`")
	command.TypedOnly(cmd, "position")
	command.AddConfirmFlags(cmd)
	return cmd
}

func pastGapCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "resume-past-gap CONSUMER", Short: "Go on without the records that were removed before a consumer read them",
		Example: "  logd consumer resume-past-gap mail", Args: cobra.ExactArgs(1),
		RunE: withConsumer(func(cmd *cobra.Command, c *client.Client, r api.Report) error {
			if err := needHalt(r, api.HaltGap); err != nil {
				return err
			}
			if ok, err := command.Confirm(cmd, "Go on without them?", r, func(w io.Writer) {
				output.Linef(w, "%s will never apply the records that are gone.", r.ConsumerKey)
				writeCause(cmd.Context(), w, c, r.Halt)
			}); !ok {
				return err
			}
			return operate(cmd, c, wire.ResumePastGap, &r.ConsumerKey)
		}),
	}
	command.AddConfirmFlags(cmd)
	return cmd
}

func needHalt(r api.Report, reason api.HaltReason) error {
	if r.Halt != nil && r.Halt.Reason == reason {
		return nil
	}
	return api.ErrWrongState.Errorf("%s is %s, and not halted for %q; see `logd consumer show %[1]s`", r.ConsumerKey, DescribeState(r), reason)
}

func deleteConsumerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "delete CONSUMER", Short: "Delete a consumer and its checkpoints",
		Example: "  logd consumer delete group/audit", Args: cobra.ExactArgs(1),
		RunE: withConsumer(func(cmd *cobra.Command, c *client.Client, r api.Report) error {
			if ok, err := command.Confirm(cmd, "Delete it?", r, func(w io.Writer) {
				writeReport(w, r)
				output.Linef(w, "\nThis deletes its checkpoints, dead letters and list of skipped records for good.")
				output.Linef(w, "A topic that is kept until consumed no longer waits for it.")
			}); !ok {
				return err
			}
			if err := c.Consumer(r.Type, r.Name).Delete(cmd.Context()); err != nil {
				return err
			}
			return command.Show(cmd, r, func(w io.Writer) { output.Linef(w, "Deleted %s.", r.ConsumerKey) })
		}),
	}
	command.AddConfirmFlags(cmd)
	return cmd
}

func skippedCommand() *cobra.Command {
	var req wire.ListRequest
	cmd := &cobra.Command{
		Use: "skipped CONSUMER", Short: "List the records that a consumer passed without applying",
		Example: "  logd consumer skipped mail", Args: cobra.ExactArgs(1),
		RunE: withConsumer(func(cmd *cobra.Command, c *client.Client, r api.Report) error {
			req.ConsumerKey = r.ConsumerKey
			list, err := wire.Skipped.Call(cmd.Context(), (*rpc.Conn)(c), &req)
			if err != nil {
				return err
			}
			if list.More {
				defer sayMore(cmd, list.Skipped[len(list.Skipped)-1].Position)
			}
			return command.Show(cmd, list, func(w io.Writer) {
				output.Row(w, "POSITION", "TOPIC", "PARTITION", "ATTEMPTS", "SKIPPED AT", "ERROR")
				for _, s := range list.Skipped {
					output.Row(w, s.Position, s.Topic, s.Partition, s.Attempts, s.Time, output.Truncate(s.Error, output.MaxCellRunes))
				}
			})
		}),
	}
	addPageFlags(cmd, &req)
	return cmd
}

func addPageFlags(cmd *cobra.Command, req *wire.ListRequest) {
	command.ParsedVar(cmd, &req.After, "after", command.ParsePosition, "list those after this `position`")
	command.ParsedVar(cmd, &req.Limit, "limit", command.ParsePositive[int], fmt.Sprintf("list at most this `many` (default %d)", validate.DefaultPageRecords))
}

func sayMore(cmd *cobra.Command, last api.Position) {
	output.Linef(cmd.ErrOrStderr(), "There are more. Go on with --after %d.", last)
}
