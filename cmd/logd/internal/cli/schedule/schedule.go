// Package schedule has the commands under "logd schedule".
package schedule

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/internal/jsonform"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
)

// Command returns "logd schedule".
func Command() *cobra.Command {
	return command.ClientGroup("schedule", "Append records later, and list or cancel them",
		setCommand(),
		listCommand(),
		&cobra.Command{
			Use:   "show TOPIC NAME",
			Short: "Print a pending schedule",
			Long: `Print a pending schedule, with its record, as one line of JSON. The exit status is 4
if it is not pending.`,
			Example:     "  logd schedule show orders expire/order-7",
			Annotations: command.PrintsJSON("the schedule, as always"),
			RunE: command.WithClient(func(cmd *cobra.Command, c *command.Client, args []string) (*command.Result, error) {
				s, err := c.Schedule(cmd.Context(), args[0], args[1])
				if err != nil {
					return nil, err
				}
				return nil, output.JSON(cmd.OutOrStdout(), s)
			}),
		},
		&cobra.Command{
			Use:   "cancel TOPIC NAME",
			Short: "Cancel a pending schedule",
			Long: `Cancel a pending schedule, so that its record is never appended. The exit status is 4
if that is too late, or if there was no such schedule.`,
			Example:     "  logd schedule cancel orders expire/order-7",
			Annotations: command.PrintsJSON("{cancelled}"),
			RunE: command.WithClient(func(cmd *cobra.Command, c *command.Client, args []string) (*command.Result, error) {
				inTime, err := c.CancelSchedule(cmd.Context(), args[0], args[1])
				if err == nil && !inTime {
					err = api.ErrKeyNotFound.Errorf("nothing was cancelled: schedule %q of topic %s has fired, was cancelled before, or was never set", args[1], args[0])
				}
				return command.Message(wire.CancelScheduleReply{Cancelled: inTime}, "Cancelled schedule %q.", args[1]), err
			}),
		},
	)
}

func setCommand() *cobra.Command {
	var req wire.PutScheduleRequest
	var headers []string
	cmd := &cobra.Command{
		Use:   "set TOPIC NAME VALUE",
		Short: "Append a record at a time, or after a delay",
		Long: `Have the cluster append a record exactly once, at or soon after a time. VALUE is JSON.
This replaces the topic's pending schedule of that name, if there is one.`,
		Example: `  logd schedule set orders expire/order-7 '{"reason": "unpaid"}' --delay 15m --key order-7 --type expired
  logd schedule set reports year-end '{}' --at 2030-12-31T23:00:00Z`,
		Annotations: command.PrintsJSON("{topic, name, at, replaced}"),
		RunE: command.WithClient(func(cmd *cobra.Command, c *command.Client, args []string) (*command.Result, error) {
			req.Topic, req.Name, req.Record.Value, req.Record.JSON = args[0], args[1], []byte(args[2]), true
			req.Record.Headers = map[string]string{}
			for _, header := range headers {
				name, value, ok := strings.Cut(header, "=")
				if _, repeated := req.Record.Headers[name]; !ok || repeated {
					return nil, exit.Usage(fmt.Errorf("--header %q: give each header once, as NAME=VALUE", header))
				}
				req.Record.Headers[name] = value
			}
			// The value is copied into the request's JSON as it is.
			if err := encoded.CheckCommit(&api.Commit{Schedules: []api.Schedule{req.Schedule}}); err != nil {
				return nil, err
			}
			set, err := wire.PutSchedule.Call(cmd.Context(), c.Conn, &req)
			if err != nil {
				return nil, err
			}
			verb := "Set"
			if set.Replaced {
				verb = "Replaced"
			}
			return command.Message(set, "%s schedule %q, which is due at %s.", verb, set.Name, set.At.Format(time.RFC3339Nano)), nil
		}),
	}
	command.ParsedVar(cmd, &req.At, "at", parseDueTime, "the `time` at which the record is due")
	command.ParsedVar(cmd, &req.Delay, "delay", command.Optional(command.ParseDuration), "the `duration` after which it is due")
	command.ParsedVar(cmd, &req.Record.Key, "key", command.ParseText, "the record's `key`")
	command.ParsedVar(cmd, &req.Record.Type, "type", command.ParseText, "the record's `type`")
	cmd.Flags().StringArrayVar(&req.Record.Tags, "tag", nil, "a `tag` of the record; may be repeated")
	cmd.Flags().StringArrayVar(&headers, "header", nil, "a header of the record, as `NAME=VALUE`; may be repeated")
	cmd.MarkFlagsOneRequired("at", "delay")
	cmd.MarkFlagsMutuallyExclusive("at", "delay")
	command.TypedOnly(cmd, "at", "delay", "key", "type", "tag", "header")
	return cmd
}

// parseDueTime refuses a duration, which other flags for a time read as that long ago.
func parseDueTime(text string) (time.Time, error) {
	at, invalid := jsonform.ParseTime(text)
	if invalid != nil {
		return at, fmt.Errorf("%w; for a duration, use --delay", invalid)
	}
	return at, nil
}

func listCommand() *cobra.Command {
	var req wire.ListSchedulesRequest
	cmd := &cobra.Command{
		Use:   "list TOPIC",
		Short: "List a topic's pending schedules, the earliest first",
		Example: `  logd schedule list orders
  logd schedule list orders --key order-7`,
		Annotations: command.PrintsJSON("{schedules, cursor}"),
		RunE: command.WithClient(func(cmd *cobra.Command, c *command.Client, args []string) (*command.Result, error) {
			req.Topic = args[0]
			page, err := wire.ListSchedules.Call(cmd.Context(), c.Conn, &req)
			if err != nil {
				return nil, err
			}
			result := command.NewResult(page, func(w io.Writer) {
				output.Row(w, "DUE", "NAME", "KEY", "TYPE")
				for _, s := range page.Schedules {
					output.Row(w, s.At, s.Name, output.Truncate(s.Record.Key, output.MaxKeyRunes), s.Record.Type)
				}
			})
			if page.Cursor != "" {
				result.Note = "There are more. List them with --cursor " + page.Cursor
			}
			return result, nil
		}),
	}
	command.ParsedVar(cmd, &req.Key, "key", command.ParseText, "only those whose record has this `key`")
	command.ParsedVar(cmd, &req.Limit, "limit", command.ParsePositive[int], "the `number` to list at most (default 100)")
	cmd.Flags().StringVar(&req.Cursor, "cursor", "", "continue an earlier list from its `cursor`")
	return cmd
}
