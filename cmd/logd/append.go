package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/cmd/logd/internal/input"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/rpc"
)

type appendFlags struct {
	input                 input.Options
	create, dryRun, again bool
	unsure                unsureCommit
}

func appendCommand() *cobra.Command {
	var f appendFlags
	cmd := &cobra.Command{
		Use:   "append TOPIC [FILE]",
		Short: "Append the records of a JSON, CSV or TSV file, or of standard input",
		Long: `Append a record for each line of NDJSON, each element of a JSON array, or each row of
CSV or TSV, in the order of the input. Without FILE, or with "-", read standard input.
A row becomes a JSON object of strings.

The format, encoding, delimiter, header and spelling of dates are worked out from the
input. Where it can be read in two ways, the command stops and names the flag that
settles it. Whenever it stops short, it says how many records are stored, and prints
the command that goes on without storing any twice.

If it was killed, run the same command again: the cluster knows how far a file had come,
or a pipe of 1,000 records or more. After a run that ended well, the next starts anew.`,
		Example: `  echo '{"cents": 500}' | logd append accounts --create
  logd append quakes earthquakes.ndjson --create --key properties.net --event-time properties.time
  logd append orders orders.csv --key "order id" --event-time placed --time-zone Europe/Berlin
  logd append orders orders.csv --key "order id" --dry-run
  tail -f app.log | logd append logs --type level`,
		Args: cobra.RangeArgs(1, 2),
		RunE: f.run,
	}
	flags, in := cmd.Flags(), &f.input
	flags.SortFlags = false
	flags.StringVar(&in.Key, "key", "", "the `field` that holds the key: a column, or a path like user.id")
	flags.StringVar(&in.Type, "type", "", "the `field` that holds the record's type")
	flags.StringVar(&in.EventTime, "event-time", "", "the `field` that holds the event time, as a date or a Unix time")
	flags.BoolVar(&in.AllowEmpty, "allow-empty", false, "store a record even if one of those fields is missing, null or empty")
	flags.BoolVar(&f.create, "create", false, "create the topic if it does not exist")
	flags.BoolVar(&f.dryRun, "dry-run", false, "print the records as NDJSON, and store nothing; needs no server")

	flags.AddFlagSet(formatFlags(in))
	flags.StringVar(&in.DateOrder, "date-order", "", "the `order` of a date like 03/04/2025: dmy, mdy or ymd")
	flags.StringVar(&in.TimeZone, "time-zone", "", "the `zone` of times that have none, like Europe/Berlin, Local or +01:00 (default UTC)")
	flags.StringVar(&in.TimeUnit, "time-unit", "", "the `unit` of times that are numbers: s, ms, us, ns or excel")

	flags.Int64Var(&in.Skip, "skip", 0, "pass over the first `count` records, as stored already")
	flags.BoolVar(&f.again, "again", false, "store the input even as far as an unfinished run has stored it")
	flags.Var(&f.unsure, "unsure", "the commit whose outcome an earlier run did not learn, as that run printed it")
	for flag, choices := range map[string][]string{"format": input.Formats, "date-order": input.DateOrders, "time-unit": input.TimeUnits} {
		_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
	}
	typedOnly(cmd, "dry-run", "skip", "again", "unsure")
	addClientFlags(cmd)
	return cmd
}

// formatFlags settle how an input divides into records.
func formatFlags(in *input.Options) *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.StringVar((*string)(&in.Format), "format", "", "the input's `format`: ndjson, json, csv or tsv")
	flags.StringVar(&in.Encoding, "encoding", "", "the input's `encoding`, like utf-8, windows-1251 or shift_jis")
	flags.StringVar(&in.Delimiter, "delimiter", "", "the `character` between cells, or \"tab\"")
	flags.IntVar(&in.HeaderRow, "header-row", 0, "the `line` that names the columns")
	flags.StringSliceVar(&in.Columns, "columns", nil, "the columns' `names`, for a table without a header or in place of its --header-row")
	flags.BoolVar(&in.KeepNames, "keep-names", false, "store \"Order ID\" as it is spelled, and not as \"order_id\"")
	flags.BoolVar(&in.PadRows, "pad-rows", false, "take the cells that a short row lacks as empty")
	flags.BoolVar(&in.NoQuotes, "no-quotes", false, "take quotation marks in a table as ordinary characters")
	flags.BoolVar(&in.Verbatim, "verbatim", false, "keep spaces around cells, rows that look like totals, and keys that look rounded")
	return flags
}

func (f *appendFlags) run(cmd *cobra.Command, args []string) error {
	if err := validate.Name("topic", args[0]); err != nil {
		return usageError{err}
	}
	a := appender{unsure: f.unsure, appended: appended{Topic: args[0], Skip: f.input.Skip}}
	f.input.Skipped = func(r input.Record) { a.passed = a.passed.with(r) }
	in, err := openAppendInput(cmd, args[1:], f.input)
	if err != nil {
		return err
	}
	defer in.close()
	if f.dryRun {
		return printDryRun(cmd, in)
	}
	return withClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
		// Neither a closed terminal nor a second interrupt may skip the report.
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		a.client, a.resumer = c, resumer{file: filepath.Base(in.name), steady: in.size > 0, again: f.again, note: in.note}
		if err := f.prepareTopic(ctx, &a); err != nil {
			return err
		}
		in.showProgress(cmd)
		err := a.run(ctx, in.reader)
		in.close()
		if err := a.report(cmd, args, in.name, err); err != nil {
			return err
		}
		// This comes last, so that a run which has not told of its success can be repeated.
		lasting, giveUp := rpc.WithGracePeriod(ctx, commitGrace)
		defer giveUp()
		if err := a.end(lasting); err != nil {
			say(cmd.ErrOrStderr(), "The import could not be marked as finished, so to store this input once more you may need --again: %v", err)
		}
		return nil
	})(cmd, args)
}

// prepareTopic finds out before any input is waited for whether the topic can take it.
func (f *appendFlags) prepareTopic(ctx context.Context, a *appender) error {
	topic, err := a.client.Topic(ctx, a.Topic)
	if errors.Is(err, api.ErrTopicNotFound) {
		if !f.create {
			return fmt.Errorf("%w; add --create to create it", api.ErrTopicNotFound.Errorf("there is no topic %q", a.Topic))
		}
		topic, err = a.client.DeclareTopic(ctx, a.Topic, api.TopicSettings{})
	}
	switch {
	case errors.Is(err, api.ErrForbidden) && !f.create:
		return nil // A token may have the right to write and no other.
	case err == nil && topic.Kind == api.ReadModel && f.input.Key == "":
		return usageError{fmt.Errorf("%q is a read-model topic, whose records need a key; name its field with --key", a.Topic)}
	}
	a.after = topic.HighWaterMark
	return err
}

func printDryRun(cmd *cobra.Command, in *appendInput) error {
	terminal := isTerminal(cmd.OutOrStdout())
	for batches := readAhead(cmd.Context(), in.reader); ; {
		batch, err := batches.take(1, maxBatchRecords)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("%s: %w", in.name, err)
		}
		var lines []byte
		for _, record := range batch {
			if lines, err = appendJSONLine(lines, record.Draft, terminal); err != nil {
				return err
			}
		}
		if _, err := cmd.OutOrStdout().Write(lines); err != nil {
			return err
		}
	}
}
