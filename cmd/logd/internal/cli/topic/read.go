package topic

import (
	"bufio"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
)

func readCommand() *cobra.Command {
	var q client.Query
	var follow, local bool
	cmd := &cobra.Command{
		Use:   "read TOPIC",
		Short: "Print a topic's records",
		Long: `Print a topic's records in position order, each as one line of JSON, up to where the
topic ended when the command began. It keeps no checkpoint: to resume where an earlier
run stopped, use "logd consume".

A time is RFC 3339, Unix seconds, or how long ago, like 15m or 7d.`,
		Example: `  logd read orders --key order-7
  logd read orders --since 15m --type order-placed | jq .value
  logd read orders --reverse --limit 10
  logd read orders --follow --start latest`,
		Annotations: command.PrintsJSON("a record per line, as always"),
		RunE: command.WithClient(func(cmd *cobra.Command, c *command.Client, args []string) (*command.Result, error) {
			if local {
				q.Consistency = api.Local
			}
			var err error
			if q.Topic, err = command.ParseText(args[0]); err != nil {
				return nil, exit.Usage(fmt.Errorf("TOPIC: %w", err))
			}
			return nil, printRecords(cmd, c, q, follow)
		}),
	}
	flags := cmd.Flags()
	command.ParsedVar(cmd, &q.Key, "key", command.ParseText, "only records with this `key`")
	command.ParsedVar(cmd, &q.Key, "key-base64", command.ParseKeyBase64, "the same, for a binary or empty `key`")
	flags.StringArrayVar(&q.Types, "type", nil, "only records of this `type`; repeat it for any of several")
	flags.StringArrayVar(&q.Tags, "tag", nil, "only records with this `tag`; repeat it for all of several")
	flags.IntSliceVar(&q.Partitions, "partition", nil, "only records in these `partitions`")
	command.ParsedVar(cmd, &q.Start, "start", command.ParseStart, "`where` to begin: earliest (the default) or latest")
	for name, usage := range map[string]string{
		"after": "begin after this `position`", "from": "begin at this `position`", "since": "begin at this `time`",
	} {
		command.ParsedVar(cmd, &q.Start, name, func(text string) (api.Start, error) { return command.ParseStart(name + ":" + text) }, usage)
	}
	command.ParsedVar(cmd, &q.Until, "until", command.ParsePositive[api.Position], "end with this `position`")
	command.ParsedVar(cmd, &q.UntilTime, "until-time", command.ParseTime, "end with this `time`")
	command.ParsedVar(cmd, &q.Limit, "limit", command.ParsePositive[int], "end after this `number` of records")
	flags.BoolVar(&q.Offsets, "offsets", false, "add each record's offset in its partition")
	flags.BoolVar(&q.Reverse, "reverse", false, "read backwards, from the newest")
	flags.BoolVarP(&follow, "follow", "f", false, "then print new records as they come, until interrupted")
	flags.BoolVar(&local, "local", false, "read what the node holds, which needs no quorum, but may lack acknowledged writes")
	cmd.MarkFlagsMutuallyExclusive("start", "after", "from", "since")
	cmd.MarkFlagsMutuallyExclusive("key", "key-base64")
	cmd.MarkFlagsMutuallyExclusive("reverse", "follow")
	command.AddClientFlags(cmd)
	return cmd
}

func printRecords(cmd *cobra.Command, c *command.Client, q client.Query, follow bool) error {
	out, terminal := bufio.NewWriterSize(cmd.OutOrStdout(), 64<<10), output.IsTerminal(cmd.OutOrStdout())
	live := false
	records := c.Read
	if follow {
		records = c.Follow
		q.OnCaughtUp = func() {
			live = true
			_ = out.Flush() // The writer keeps its error.
		}
	}
	var line []byte
	var last api.Position
	for r, err := range records(cmd.Context(), q) {
		switch {
		case err != nil && follow && cmd.Context().Err() != nil:
			return out.Flush()
		case err != nil && last > 0:
			return errors.Join(fmt.Errorf("%w; the last record printed is at position %d", err, last), out.Flush())
		case err != nil:
			return err
		}
		if line, err = output.AppendJSONLine(line[:0], r, terminal); err == nil {
			_, err = out.Write(line)
		}
		if err == nil && live {
			err = out.Flush()
		}
		if err != nil {
			return err
		}
		last = r.Position
	}
	return out.Flush()
}
