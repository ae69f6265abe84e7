// Package consumer has the commands that inspect and operate consumers: "logd consumer",
// "logd queue" and "logd instance". Package consume has those that run one.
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
)

// Commands returns this package's top-level commands.
func Commands() []*cobra.Command {
	group := command.ClientGroup("consumer", `Inspect and operate projections, routes, sagas, groups, queues and Kafka groups.

A CONSUMER is TYPE/NAME, like route/mail, or just the name if no other type has it.`,
		listCommand(),
		&cobra.Command{
			Use:         "show CONSUMER",
			Short:       "Show a consumer's state, partitions and any halt",
			Example:     "  logd consumer show route/mail",
			Annotations: command.PrintsJSON("the report"),
			RunE: command.WithLookup(Find, func(cmd *cobra.Command, c *command.Client, r api.Report) (*command.Result, error) {
				return command.NewResult(r, func(w io.Writer) {
					writeReport(w, r)
					writePartitions(w, r)
					writeHalt(cmd.Context(), w, c, r)
				}), nil
			}),
		},
		skippedCommand(), pauseCommand(), resumeCommand(), pastPoisonCommand(), pastGapCommand(), resetCommand(), rebuildCommand(), deleteCommand(),
	)
	return []*cobra.Command{group, queueCommand(), instanceCommand()}
}

// Find returns the report of the consumer called TYPE/NAME, or NAME if that is unique.
func Find(c *client.Client, ctx context.Context, name string) (found api.Report, err error) {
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

// stateResult describes the report that a request to change a consumer returned. The
// commands make those requests directly, because the client's methods drop the report.
func stateResult(r *api.Report, err error) (*command.Result, error) {
	if err != nil {
		return nil, err
	}
	return command.Message(*r, "%s is %s, with %s pending.", r.ConsumerKey, DescribeState(*r), output.Count(Pending(*r), "record")), nil
}

func pauseCommand() *cobra.Command {
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "pause CONSUMER",
		Short: "Stop delivering a consumer's records",
		Example: `  logd consumer pause mail
  logd consumer pause projection/balances --wait 30s`,
		Annotations: command.PrintsJSON("the report"),
		RunE: command.WithLookup(Find, func(cmd *cobra.Command, c *command.Client, r api.Report) (*command.Result, error) {
			return stateResult(wire.Pause.Call(cmd.Context(), c.Conn, &wire.PauseRequest{ConsumerKey: r.ConsumerKey, Wait: wait}))
		}),
	}
	command.DurationVar(cmd, &wait, "wait", 0, "wait up to this `duration`, at most 1m, for every instance to commit its records in flight; fail, still paused, if one has not")
	return cmd
}

func resumeCommand() *cobra.Command {
	var restored bool
	cmd := &cobra.Command{
		Use:   "resume CONSUMER",
		Short: "End a pause, or try a poison record again",
		Example: `  logd consumer resume mail
  logd consumer resume --restored`,
		Annotations: command.PrintsJSON("the report; {consumers} for --restored"),
		Args: func(cmd *cobra.Command, args []string) error {
			if restored {
				return cobra.NoArgs(cmd, args)
			}
			return cobra.ExactArgs(1)(cmd, args)
		},
		RunE: command.WithClient(func(cmd *cobra.Command, c *command.Client, args []string) (*command.Result, error) {
			if restored {
				return resumeRestored(cmd.Context(), c)
			}
			r, err := Find(c.Client, cmd.Context(), args[0])
			if err != nil {
				return nil, err
			}
			return stateResult(wire.Resume.Call(cmd.Context(), c.Conn, &r.ConsumerKey))
		}),
	}
	cmd.Flags().BoolVar(&restored, "restored", false, "instead of CONSUMER, resume all that a restore paused, and none that was paused on purpose")
	command.TypedOnly(cmd, "restored") // Args runs before the variables are read.
	return cmd
}

func resumeRestored(ctx context.Context, c *command.Client) (*command.Result, error) {
	reports, err := c.Consumers(ctx)
	for i, r := range reports {
		if !r.PausedByRestore {
			continue
		}
		after, err := wire.Resume.Call(ctx, c.Conn, &r.ConsumerKey)
		if err != nil {
			return nil, fmt.Errorf("resume %s: %w", r.ConsumerKey, err)
		}
		reports[i] = *after
	}
	return listResult(reports), err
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
		Annotations: command.PrintsJSON("the report"),
		RunE: command.WithLookup(Find, func(cmd *cobra.Command, c *command.Client, r api.Report) (*command.Result, error) {
			if h := r.Halt; h != nil && h.Reason == api.HaltPoison && position > 0 && position != h.Position {
				return nil, api.ErrWrongState.Errorf("%s is halted on position %d, and not %d", r.ConsumerKey, h.Position, position)
			}
			if ok, err := confirmSkip(cmd, c, r, api.HaltPoison, "this record", "Skip it?"); !ok {
				return nil, err
			}
			return stateResult(wire.ResumePastPoison.Call(cmd.Context(), c.Conn, &wire.PastPoisonRequest{ConsumerKey: r.ConsumerKey, Position: r.Halt.Position}))
		}),
	}
	command.ParsedVar(cmd, &position, "position", command.ParsePositive[api.Position], "refuse unless it is halted on this `position`")
	command.TypedOnly(cmd, "position")
	command.AddConfirmFlags(cmd)
	return cmd
}

func pastGapCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:         "resume-past-gap CONSUMER",
		Short:       "Continue without the records that were removed unread",
		Example:     "  logd consumer resume-past-gap mail",
		Annotations: command.PrintsJSON("the report"),
		RunE: command.WithLookup(Find, func(cmd *cobra.Command, c *command.Client, r api.Report) (*command.Result, error) {
			if ok, err := confirmSkip(cmd, c, r, api.HaltGap, "the records that are gone", "Go on without them?"); !ok {
				return nil, err
			}
			return stateResult(wire.ResumePastGap.Call(cmd.Context(), c.Conn, &r.ConsumerKey))
		}),
	}
	command.AddConfirmFlags(cmd)
	return cmd
}

// confirmSkip checks that a consumer is halted for reason, and asks whether to skip the cause.
func confirmSkip(cmd *cobra.Command, c *command.Client, r api.Report, reason api.HaltReason, skipped, question string) (bool, error) {
	if r.Halt == nil || r.Halt.Reason != reason {
		return false, api.ErrWrongState.Errorf("%s is %s, and not halted for %q; see `logd consumer show %[1]s`", r.ConsumerKey, DescribeState(r), reason)
	}
	return command.Confirm(cmd, question, r, func(w io.Writer) {
		output.Linef(w, "%s will never apply %s.", r.ConsumerKey, skipped)
		writeHaltCause(cmd.Context(), w, c, r.Halt)
	})
}

func deleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:         "delete CONSUMER",
		Short:       "Delete a consumer, its checkpoints and its dead letters",
		Example:     "  logd consumer delete group/audit",
		Annotations: command.PrintsJSON("the last report"),
		RunE: command.WithLookup(Find, func(cmd *cobra.Command, c *command.Client, r api.Report) (*command.Result, error) {
			if ok, err := command.Confirm(cmd, "Delete it?", r, func(w io.Writer) {
				writeReport(w, r)
				output.Linef(w, "\nThis deletes its checkpoints, dead letters and list of skipped records for good.")
				output.Linef(w, "A topic that is kept until consumed no longer waits for it.")
			}); !ok {
				return nil, err
			}
			return command.Message(r, "Deleted %s.", r.ConsumerKey), c.Consumer(r.Type, r.Name).Delete(cmd.Context())
		}),
	}
	command.AddConfirmFlags(cmd)
	return cmd
}

func skippedCommand() *cobra.Command {
	var req wire.ListRequest
	cmd := &cobra.Command{
		Use:         "skipped CONSUMER",
		Short:       "List the records that a consumer skipped",
		Example:     "  logd consumer skipped mail",
		Annotations: command.PrintsJSON("{skipped, more}"),
		RunE: command.WithLookup(Find, func(cmd *cobra.Command, c *command.Client, r api.Report) (*command.Result, error) {
			req.ConsumerKey = r.ConsumerKey
			list, err := wire.Skipped.Call(cmd.Context(), c.Conn, &req)
			if err != nil {
				return nil, err
			}
			result := command.NewResult(list, func(w io.Writer) {
				output.Row(w, "POSITION", "TOPIC", "PARTITION", "ATTEMPTS", "SKIPPED AT", "ERROR")
				for _, s := range list.Skipped {
					output.Row(w, s.Position, s.Topic, s.Partition, s.Attempts, s.Time, output.Truncate(s.Error, output.MaxCellRunes))
				}
			})
			if list.More {
				result.Note = nextPageNote(list.Skipped[len(list.Skipped)-1].Position)
			}
			return result, nil
		}),
	}
	addPageFlags(cmd, &req)
	return cmd
}

func addPageFlags(cmd *cobra.Command, req *wire.ListRequest) {
	command.ParsedVar(cmd, &req.After, "after", command.ParsePosition, "list those after this `position`")
	command.ParsedVar(cmd, &req.Limit, "limit", command.ParsePositive[int], fmt.Sprintf("the largest `number` to list (default %d)", validate.DefaultPageRecords))
}

func nextPageNote(last api.Position) string {
	return fmt.Sprintf("There are more. Go on with --after %d.", last)
}
