package topic

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/internal/jsonform"
)

// addRetentionFlags adds a flag for each setting that can change, and returns their names.
func addRetentionFlags(cmd *cobra.Command, s *api.TopicSettings) []string {
	command.ParsedVar(cmd, &s.Retention.MaxAge, "max-age", command.Optional(command.ParseDuration), "drop records older than this `duration`, like 7d, read or not; 0 is no limit")
	command.ParsedVar(cmd, &s.Retention.MaxBytes, "max-bytes", command.Optional(command.ParseBytes), "drop the oldest records beyond this `size`, like 10GiB, read or not; 0 is no limit")
	cmd.Flags().BoolFunc("until-consumed", "drop the records that all of the topic's consumers have passed", func(text string) (err error) {
		s.Retention.UntilConsumed, err = command.Optional(strconv.ParseBool)(text)
		return err
	})
	command.ParsedVar(cmd, &s.Retention.LocalMaxAge, "local-max-age", command.Optional(command.ParseDuration), "move records older than this `duration` to the archive, where they can still be read; 0 moves no more")
	command.ParsedVar(cmd, &s.Retention.LocalMaxBytes, "local-max-bytes", command.Optional(command.ParseBytes), "move the oldest records beyond this `size` to the archive; 0 moves no more")
	command.ParsedVar(cmd, &s.TombstoneRetention, "tombstone-retention", command.Optional(command.ParseDuration), "the minimum `duration` for which a read-model topic keeps a tombstone (initially 24h)")
	names := []string{"max-age", "max-bytes", "until-consumed", "local-max-age", "local-max-bytes", "tombstone-retention"}
	command.TypedOnly(cmd, names...)
	return names
}

func describeSettings(s api.TopicSettings) string {
	return fmt.Sprintf("%s, %s, retention: %s", s.Kind, output.Count(s.Partitions, "partition"), describeRetention(s))
}

func describeRetention(s api.TopicSettings) string {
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
	text := cmp.Or(strings.Join(rules, ", "), "forever")
	if age := output.OrZero(s.Retention.LocalMaxAge); age > 0 {
		text += ", local-max-age " + jsonform.FormatDuration(age)
	}
	if size := output.OrZero(s.Retention.LocalMaxBytes); size > 0 {
		text += ", local-max-bytes " + output.Bytes(size)
	}
	return text
}

// mergeSettings returns s with the settings that change sets, as declaring change would.
func mergeSettings(s, change api.TopicSettings) api.TopicSettings {
	return api.TopicSettings{
		Partitions: cmp.Or(change.Partitions, s.Partitions), Kind: cmp.Or(change.Kind, s.Kind),
		TombstoneRetention: cmp.Or(change.TombstoneRetention, s.TombstoneRetention),
		Retention: api.Retention{
			MaxAge:        cmp.Or(change.Retention.MaxAge, s.Retention.MaxAge),
			MaxBytes:      cmp.Or(change.Retention.MaxBytes, s.Retention.MaxBytes),
			UntilConsumed: cmp.Or(change.Retention.UntilConsumed, s.Retention.UntilConsumed),
			LocalMaxAge:   cmp.Or(change.Retention.LocalMaxAge, s.Retention.LocalMaxAge),
			LocalMaxBytes: cmp.Or(change.Retention.LocalMaxBytes, s.Retention.LocalMaxBytes),
		},
	}
}

// dropsMore reports whether after may drop a record that before would keep.
func dropsMore(before, after api.TopicSettings) bool {
	a, b := before.Retention, after.Retention
	return isTighter(output.OrZero(a.MaxAge), output.OrZero(b.MaxAge)) ||
		isTighter(output.OrZero(a.MaxBytes), output.OrZero(b.MaxBytes)) ||
		output.OrZero(b.UntilConsumed) && !output.OrZero(a.UntilConsumed) ||
		output.OrZero(after.TombstoneRetention) < output.OrZero(before.TombstoneRetention)
}

func sameSettings(a, b api.TopicSettings) bool {
	return a.Partitions == b.Partitions && a.Kind == b.Kind && !dropsMore(a, b) && !dropsMore(b, a) &&
		output.OrZero(a.Retention.LocalMaxAge) == output.OrZero(b.Retention.LocalMaxAge) &&
		output.OrZero(a.Retention.LocalMaxBytes) == output.OrZero(b.Retention.LocalMaxBytes)
}

// isTighter reports whether after is a lower limit than before. 0 means no limit.
func isTighter[N ~int64](before, after N) bool { return after > 0 && (before == 0 || after < before) }
