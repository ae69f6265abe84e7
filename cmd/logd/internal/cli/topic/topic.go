package topic

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/internal/jsonform"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

func Command() *cobra.Command {
	return command.ClientGroup("topic", "Create, inspect and delete topics",
		createTopicCommand(),
		&cobra.Command{
			Use: "list", Short: "List the topics", Example: "  logd topic list", Args: cobra.NoArgs,
			RunE: command.WithClient(listTopics),
		},
		&cobra.Command{
			Use: "show TOPIC", Short: "Show a topic's settings, size and slowest consumers", Example: "  logd topic show orders", Args: cobra.ExactArgs(1),
			RunE: withTopic(func(cmd *cobra.Command, _ *client.Client, t api.Topic) error {
				return command.Show(cmd, t, func(w io.Writer) { writeTopic(w, t) })
			}),
		},
		updateTopicCommand(),
		deleteTopicCommand(),
		&cobra.Command{
			Use:   "compact TOPIC",
			Short: "Run a topic's compaction and retention now",
			Long: `Run a topic's compaction and retention now, and return when they are done. This
removes only what the topic's settings would have removed in the background.`,
			Example: "  logd topic compact balances",
			Args:    cobra.ExactArgs(1),
			RunE: withTopic(func(cmd *cobra.Command, c *client.Client, before api.Topic) error {
				t, err := c.CompactTopic(cmd.Context(), before.Name)
				if err != nil {
					return err
				}
				return command.Show(cmd, t, func(w io.Writer) {
					output.Linef(w, "Topic %s held %s, and now holds %s.", t.Name, holdings(before), holdings(t))
				})
			}),
		},
	)
}

// withTopic looks up the topic that the first argument names.
func withTopic(run func(*cobra.Command, *client.Client, api.Topic) error) func(*cobra.Command, []string) error {
	return command.WithClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
		t, err := c.Topic(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		return run(cmd, c, t)
	})
}

// addRetentionFlags adds the settings that can change, and returns the flags' names.
func addRetentionFlags(cmd *cobra.Command, s *api.TopicSettings) []string {
	command.ParsedVar(cmd, &s.Retention.MaxAge, "max-age", command.Optional(command.ParseDuration), "drop records older than this `duration`, like 7d, read or not; 0 is no limit")
	command.ParsedVar(cmd, &s.Retention.MaxBytes, "max-bytes", command.Optional(command.ParseBytes), "drop the oldest records beyond this `size`, like 10GiB, read or not; 0 is no limit")
	cmd.Flags().BoolFunc("until-consumed", "drop the records that all of the topic's consumers have passed", func(text string) (err error) {
		s.Retention.UntilConsumed, err = command.Optional(strconv.ParseBool)(text)
		return err
	})
	command.ParsedVar(cmd, &s.TombstoneRetention, "tombstone-retention", command.Optional(command.ParseDuration), "the least `duration` for which a read-model topic keeps a tombstone (at first: 24h)")
	names := []string{"max-age", "max-bytes", "until-consumed", "tombstone-retention"}
	command.TypedOnly(cmd, names...)
	return names
}

func createTopicCommand() *cobra.Command {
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
		Args: cobra.ExactArgs(1),
		RunE: command.WithClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
			t, err := c.Topic(cmd.Context(), args[0])
			created := errors.Is(err, api.ErrTopicNotFound)
			if created {
				t, err = c.DeclareTopic(cmd.Context(), args[0], settings)
			}
			if err != nil {
				return err
			}
			if wanted := merged(t.TopicSettings, settings); !created && !sameSettings(t.TopicSettings, wanted) {
				return fmt.Errorf("topic %s exists with other settings (%s); `logd topic update` changes its retention, and nothing changes its kind or partitions",
					t.Name, describeSettings(t.TopicSettings))
			}
			return command.Show(cmd, wire.PutTopicReply{Topic: t, Created: created}, func(w io.Writer) {
				if created {
					output.Linef(w, "Created topic %s (%s).", t.Name, describeSettings(t.TopicSettings))
				} else {
					output.Linef(w, "Topic %s exists already (%s).", t.Name, describeSettings(t.TopicSettings))
				}
			})
		}),
	}
	command.ParsedVar(cmd, &settings.Partitions, "partitions", command.ParsePositive[int], "how `many` partitions it has, for good (default 8)")
	cmd.Flags().StringVar((*string)(&settings.Kind), "kind", "", "its `kind`, for good: events (the default), or read-model to keep each key's latest record")
	addRetentionFlags(cmd, &settings)
	return cmd
}

func updateTopicCommand() *cobra.Command {
	var settings api.TopicSettings
	cmd := &cobra.Command{
		Use:   "update TOPIC",
		Short: "Change a topic's retention",
		Long: `Change the settings that are given, and keep the others. A change that lets the topic
drop more than before is shown first, and needs a confirmation or --yes.`,
		Example: `  logd topic update clicks --max-age 3d
  logd topic update clicks --max-age 0 --until-consumed=false`,
		Args: cobra.ExactArgs(1),
		RunE: withTopic(func(cmd *cobra.Command, c *client.Client, t api.Topic) error {
			planned := t
			planned.TopicSettings = merged(t.TopicSettings, settings)
			if drops := dropsMore(t.TopicSettings, planned.TopicSettings); drops || command.DryRun(cmd) {
				if ok, err := command.Confirm(cmd, "Change it?", planned, func(w io.Writer) {
					output.Linef(w, "Topic %s holds %s.", t.Name, holdings(t))
					output.Row(w, "Retention now", retention(t.TopicSettings))
					output.Row(w, "Afterwards", retention(planned.TopicSettings))
					if drops {
						output.Linef(w, "What falls outside it is deleted for good.")
					}
				}); !ok {
					return err
				}
			}
			t, err := c.DeclareTopic(cmd.Context(), t.Name, settings)
			if err != nil {
				return err
			}
			return command.Show(cmd, t, func(w io.Writer) {
				output.Linef(w, "Updated topic %s (%s).", t.Name, describeSettings(t.TopicSettings))
			})
		}),
	}
	cmd.MarkFlagsOneRequired(addRetentionFlags(cmd, &settings)...)
	command.AddConfirmFlags(cmd)
	return cmd
}

func deleteTopicCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete TOPIC",
		Short: "Delete a topic and its records",
		Long: `Delete a topic and its records, with their dead letters. If it asks, and records are
appended before the answer, it deletes nothing.`,
		Example: `  logd topic delete clicks
  logd topic delete clicks --yes`,
		Args: cobra.ExactArgs(1),
		RunE: command.WithClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
			t, err := c.PreviewTopicDeletion(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if ok, err := command.Confirm(cmd, "Delete it?", t, func(w io.Writer) { writeDeletion(w, t) }); !ok {
				return err
			}
			req := wire.DeleteTopicRequest{Topic: t.Name, Confirm: t.Confirm}
			if yes, _ := cmd.Flags().GetBool("yes"); yes { // That answer was not to this preview.
				req.Confirm = ""
			}
			if _, err := wire.DeleteTopic.Call(cmd.Context(), (*rpc.Conn)(c), &req); err != nil {
				return err
			}
			return command.Show(cmd, t, func(w io.Writer) { output.Linef(w, "Deleted topic %s.", t.Name) })
		}),
	}
	command.AddConfirmFlags(cmd)
	return cmd
}

func writeDeletion(w io.Writer, t api.TopicDeletion) {
	output.Linef(w, "This deletes topic %s and its %s for good.", t.Name, holdings(t.Topic))
	for _, l := range t.Consumers {
		if l.Reads {
			output.Linef(w, "%s reads it, and will meet a gap.", l.ConsumerKey)
		}
		if t.DeadLetters -= l.DeadLetters; l.DeadLetters > 0 {
			output.Linef(w, "%s loses %s.", l.ConsumerKey, output.Count(l.DeadLetters, "dead letter"))
		}
		if t.Skipped -= l.Skipped; l.Skipped > 0 {
			output.Linef(w, "%s loses the errors of %s.", l.ConsumerKey, output.Count(l.Skipped, "skipped record"))
		}
	}
	if t.DeadLetters+t.Skipped > 0 {
		output.Linef(w, "Consumers that this token cannot see lose %s and the errors of %s.", output.Count(t.DeadLetters, "dead letter"), output.Count(t.Skipped, "skipped record"))
	}
}

func listTopics(cmd *cobra.Command, c *client.Client, _ []string) error {
	topics, err := c.Topics(cmd.Context())
	if err != nil {
		return err
	}
	if len(topics) == 0 && !command.WantsJSON(cmd) {
		defer output.Linef(cmd.ErrOrStderr(), "There are no topics. Make one with `logd topic create NAME`.")
	}
	return command.Show(cmd, wire.TopicList{Topics: topics}, func(w io.Writer) {
		output.Row(w, "NAME", "KIND", "PARTITIONS", "RECORDS", "SIZE", "HIGH-WATER MARK", "RETENTION")
		for _, t := range topics {
			output.Row(w, t.Name, t.Kind, t.Partitions, t.Records, output.Bytes(t.Bytes), t.HighWaterMark, retention(t.TopicSettings))
		}
	})
}

func writeTopic(w io.Writer, t api.Topic) {
	output.Row(w, "Topic", t.Name)
	output.Row(w, "Kind", t.Kind)
	if t.Projection != "" {
		output.Row(w, "Table of", "projection/"+t.Projection)
	}
	output.Row(w, "Partitions", t.Partitions)
	output.Row(w, "Retention", retention(t.TopicSettings))
	output.Row(w, "Records", t.Records)
	if t.Keys != nil {
		output.Row(w, "Keys", t.Keys)
	}
	output.Row(w, "Size", output.Bytes(t.Bytes))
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

func holdings(t api.Topic) string {
	return fmt.Sprintf("%s (%s)", output.Count(t.Records, "record"), output.Bytes(t.Bytes))
}

func describeSettings(s api.TopicSettings) string {
	return fmt.Sprintf("%s, %s, retention: %s", s.Kind, output.Count(s.Partitions, "partition"), retention(s))
}

func retention(s api.TopicSettings) string {
	var rules []string
	if age := output.OrZero(s.Retention.MaxAge); age > 0 {
		rules = append(rules, "max-age "+jsonform.FormatDuration(age))
	}
	if size := output.OrZero(s.Retention.MaxBytes); size > 0 {
		rules = append(rules, "max-bytes "+output.Bytes(size))
	}
	if output.OrZero(s.Retention.UntilConsumed) {
		rules = append(rules, "until consumed")
	}
	if s.Kind == api.ReadModel {
		rules = append(rules, "latest by key, tombstones "+jsonform.FormatDuration(output.OrZero(s.TombstoneRetention)))
	}
	return cmp.Or(strings.Join(rules, ", "), "forever")
}

// merged returns the settings that a topic has once change is declared.
func merged(s, change api.TopicSettings) api.TopicSettings {
	return api.TopicSettings{
		Partitions: cmp.Or(change.Partitions, s.Partitions), Kind: cmp.Or(change.Kind, s.Kind),
		TombstoneRetention: cmp.Or(change.TombstoneRetention, s.TombstoneRetention),
		Retention: api.Retention{
			MaxAge:        cmp.Or(change.Retention.MaxAge, s.Retention.MaxAge),
			MaxBytes:      cmp.Or(change.Retention.MaxBytes, s.Retention.MaxBytes),
			UntilConsumed: cmp.Or(change.Retention.UntilConsumed, s.Retention.UntilConsumed),
		},
	}
}

// dropsMore reports whether after may drop a record that before would keep.
func dropsMore(before, after api.TopicSettings) bool {
	a, b := before.Retention, after.Retention
	return tighter(output.OrZero(a.MaxAge), output.OrZero(b.MaxAge)) || tighter(output.OrZero(a.MaxBytes), output.OrZero(b.MaxBytes)) ||
		output.OrZero(b.UntilConsumed) && !output.OrZero(a.UntilConsumed) || output.OrZero(after.TombstoneRetention) < output.OrZero(before.TombstoneRetention)
}

func sameSettings(a, b api.TopicSettings) bool {
	return a.Partitions == b.Partitions && a.Kind == b.Kind && !dropsMore(a, b) && !dropsMore(b, a)
}

// tighter compares two limits, of which 0 is none.
func tighter[N ~int64](before, after N) bool { return after > 0 && (before == 0 || after < before) }
