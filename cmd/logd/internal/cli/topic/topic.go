// Package topic has the commands "logd topic", "logd read" and "logd get".
package topic

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/internal/protocol/wire"
)

// Commands returns this package's top-level commands.
func Commands() []*cobra.Command {
	group := command.ClientGroup("topic", "Create, inspect and delete topics",
		createCommand(),
		&cobra.Command{
			Use:         "list",
			Short:       "List the topics",
			Example:     "  logd topic list",
			Annotations: command.PrintsJSON("{topics}"),
			RunE:        command.WithClient(list),
		},
		&cobra.Command{
			Use:         "show TOPIC",
			Short:       "Show a topic's settings, size and slowest consumers",
			Example:     "  logd topic show orders",
			Annotations: command.PrintsJSON("the topic"),
			RunE: command.WithLookup((*client.Client).Topic, func(_ *cobra.Command, _ *command.Client, t api.Topic) (*command.Result, error) {
				return command.NewResult(t, func(w io.Writer) { writeTopic(w, t) }), nil
			}),
		},
		updateCommand(),
		deleteCommand(),
		&cobra.Command{
			Use:   "compact TOPIC",
			Short: "Run a topic's compaction and retention now",
			Long: `Run a topic's compaction and retention now, and return when they are done. This
removes only what the topic's settings would have removed in the background.`,
			Example:     "  logd topic compact balances",
			Annotations: command.PrintsJSON("the topic"),
			RunE: command.WithLookup((*client.Client).Topic, func(cmd *cobra.Command, c *command.Client, before api.Topic) (*command.Result, error) {
				t, err := c.CompactTopic(cmd.Context(), before.Name)
				return command.Message(t, "Topic %s held %s, and now holds %s.", t.Name, describeSize(before), describeSize(t)), err
			}),
		},
	)
	return []*cobra.Command{group, readCommand(), getCommand(), eraseCommand()}
}

func createCommand() *cobra.Command {
	var settings api.TopicSettings
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Create a topic",
		Long: `Create a topic. Without a retention it keeps every record.

If the topic exists with the settings that are given, this does nothing and succeeds.
It never changes a topic: "logd topic update" does.`,
		Example: `  logd topic create orders
  logd topic create clicks --partitions 32 --max-age 7d --max-bytes 50GiB
  logd topic create balances --kind read-model`,
		Annotations: command.PrintsJSON("the topic, with {created}"),
		RunE: command.WithClient(func(cmd *cobra.Command, c *command.Client, args []string) (*command.Result, error) {
			t, err := c.Topic(cmd.Context(), args[0])
			if errors.Is(err, api.ErrForbidden) { // It names only the right to look the topic up.
				return nil, fmt.Errorf("%w. Creating the topic needs the admin right on it", err)
			}
			if errors.Is(err, api.ErrTopicNotFound) {
				t, err = c.DeclareTopic(cmd.Context(), args[0], settings)
				return command.Message(wire.PutTopicReply{Topic: t, Created: true}, "Created topic %s (%s).", t.Name, describeSettings(t.TopicSettings)), err
			}
			if err == nil && !sameSettings(t.TopicSettings, mergeSettings(t.TopicSettings, settings)) {
				return nil, fmt.Errorf("topic %s exists with other settings (%s); `logd topic update` changes its retention, and nothing changes its kind or partitions",
					t.Name, describeSettings(t.TopicSettings))
			}
			return command.Message(wire.PutTopicReply{Topic: t}, "Topic %s exists already (%s).", t.Name, describeSettings(t.TopicSettings)), err
		}),
	}
	command.ParsedVar(cmd, &settings.Partitions, "partitions", command.ParsePositive[int], "the `number` of partitions, which cannot change (default 8)")
	cmd.Flags().StringVar((*string)(&settings.Kind), "kind", "", "the `kind`, which cannot change: events (the default), or read-model to keep each key's latest record")
	addRetentionFlags(cmd, &settings)
	return cmd
}

func updateCommand() *cobra.Command {
	var settings api.TopicSettings
	cmd := &cobra.Command{
		Use:   "update TOPIC",
		Short: "Change a topic's retention",
		Long: `Change the settings that are given, and keep the others. A change that lets the topic
drop more than before is shown first, and needs a confirmation or --yes.`,
		Example: `  logd topic update clicks --max-age 3d
  logd topic update clicks --max-age 0 --until-consumed=false`,
		Annotations: command.PrintsJSON("the topic"),
		RunE: command.WithLookup((*client.Client).Topic, func(cmd *cobra.Command, c *command.Client, t api.Topic) (*command.Result, error) {
			planned := t
			planned.TopicSettings = mergeSettings(t.TopicSettings, settings)
			if drops := dropsMore(t.TopicSettings, planned.TopicSettings); drops || command.DryRun(cmd) {
				if ok, err := command.Confirm(cmd, "Change it?", planned, func(w io.Writer) {
					output.Linef(w, "Topic %s holds %s.", t.Name, describeSize(t))
					output.Row(w, "Retention now", describeRetention(t.TopicSettings))
					output.Row(w, "Afterwards", describeRetention(planned.TopicSettings))
					if drops {
						output.Linef(w, "What falls outside it is deleted for good.")
					}
				}); !ok {
					return nil, err
				}
			}
			t, err := c.DeclareTopic(cmd.Context(), t.Name, settings)
			return command.Message(t, "Updated topic %s (%s).", t.Name, describeSettings(t.TopicSettings)), err
		}),
	}
	cmd.MarkFlagsOneRequired(addRetentionFlags(cmd, &settings)...)
	command.AddConfirmFlags(cmd)
	return cmd
}

func deleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete TOPIC",
		Short: "Delete a topic and its records",
		Long: `Delete a topic and its records, with their dead letters and its schedules. If records
are appended or scheduled while it waits for your answer, it deletes nothing.`,
		Example: `  logd topic delete clicks
  logd topic delete clicks --yes`,
		Annotations: command.PrintsJSON("the topic, with its consumers' losses"),
		RunE: command.WithLookup((*client.Client).PreviewTopicDeletion, func(cmd *cobra.Command, c *command.Client, t api.TopicDeletion) (*command.Result, error) {
			if ok, err := command.Confirm(cmd, "Delete it?", t, func(w io.Writer) { writeDeletion(w, t) }); !ok {
				return nil, err
			}
			req := wire.DeleteTopicRequest{Topic: t.Name}
			if !command.Yes(cmd) { // An answer at the prompt covers only what the preview showed.
				req.Confirm = t.Confirm
			}
			_, err := wire.DeleteTopic.Call(cmd.Context(), c.Conn, &req)
			return command.Message(t, "Deleted topic %s.", t.Name), err
		}),
	}
	command.AddConfirmFlags(cmd)
	return cmd
}

func writeDeletion(w io.Writer, t api.TopicDeletion) {
	output.Linef(w, "This deletes topic %s and its %s for good.", t.Name, describeSize(t.Topic))
	if n := t.Schedules.Pending; n > 0 {
		output.Linef(w, "It also deletes %s, which will never fire.", output.Count(n, "pending schedule"))
	}
	for _, loss := range t.Consumers {
		if loss.Reads {
			output.Linef(w, "%s reads it, and will meet a gap.", loss.ConsumerKey)
		}
		if t.DeadLetters -= loss.DeadLetters; loss.DeadLetters > 0 {
			output.Linef(w, "%s loses %s.", loss.ConsumerKey, output.Count(loss.DeadLetters, "dead letter"))
		}
		if t.Skipped -= loss.Skipped; loss.Skipped > 0 {
			output.Linef(w, "%s loses the errors of %s.", loss.ConsumerKey, output.Count(loss.Skipped, "skipped record"))
		}
	}
	if t.DeadLetters+t.Skipped > 0 {
		output.Linef(w, "Consumers that this token cannot see lose %s and the errors of %s.", output.Count(t.DeadLetters, "dead letter"), output.Count(t.Skipped, "skipped record"))
	}
}

func list(cmd *cobra.Command, c *command.Client, _ []string) (*command.Result, error) {
	topics, err := c.Topics(cmd.Context())
	result := command.NewResult(wire.TopicList{Topics: topics}, func(w io.Writer) {
		output.Row(w, "NAME", "KIND", "PARTITIONS", "RECORDS", "SIZE", "HIGH-WATER MARK", "RETENTION")
		for _, t := range topics {
			output.Row(w, t.Name, t.Kind, t.Partitions, t.Records, output.Bytes(t.Bytes), t.HighWaterMark, describeRetention(t.TopicSettings))
		}
	})
	if len(topics) == 0 && !command.WantsJSON(cmd) {
		result.Note = "There are no topics. Make one with `logd topic create NAME`."
	}
	return result, err
}

func writeTopic(w io.Writer, t api.Topic) {
	output.Row(w, "Topic", t.Name)
	output.Row(w, "Kind", t.Kind)
	if t.Projection != "" {
		output.Row(w, "Table of", "projection/"+t.Projection)
	}
	if t.Saga != "" {
		output.Row(w, "Table of", "saga/"+t.Saga)
	}
	output.Row(w, "Partitions", t.Partitions)
	output.Row(w, "Retention", describeRetention(t.TopicSettings))
	output.Row(w, "Records", t.Records)
	if t.Keys != nil {
		output.Row(w, "Keys", t.Keys)
	}
	if s := t.Schedules; s.Pending > 0 {
		output.Row(w, "Schedules", fmt.Sprintf("%d pending, the next at %s", s.Pending, output.CellText(s.Next)))
	}
	output.Row(w, "Size", output.Bytes(t.Bytes))
	if t.Cold.Records > 0 {
		output.Row(w, "Only in the archive", fmt.Sprintf("%s (%s)", output.Count(t.Cold.Records, "record"), output.Bytes(t.Cold.Bytes)))
	}
	output.Row(w, "Oldest", t.Oldest)
	output.Row(w, "High-water mark", t.HighWaterMark)
	if len(t.SlowestConsumers) > 0 {
		output.Row(w)
		output.Row(w, "SLOWEST CONSUMERS", "STATE", "LAG")
	}
	for _, c := range t.SlowestConsumers {
		output.Row(w, c.ConsumerKey, c.State, c.Lag)
	}
}

func describeSize(t api.Topic) string {
	return fmt.Sprintf("%s (%s)", output.Count(t.Records, "record"), output.Bytes(t.Bytes))
}
