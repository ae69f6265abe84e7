package cli

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/importer"
	"github.com/logd/logd/cmd/logd/internal/input"
)

func appendCommand() *cobra.Command {
	cfg := importer.Config{File: "-"}
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "append TOPIC [FILE]",
		Short: "Append records from JSON, CSV or TSV",
		Long: `Append a record for each line of NDJSON, each element of a JSON array, or each row of
CSV or TSV, in the order of the input. Without FILE, or with "-", read standard input.
A row becomes a JSON object of strings.

The input is UTF-8, unless it has a byte order mark or you give --encoding. The format,
delimiter, header and date format are detected. If the input can be read in two ways,
the command stops and names the flag that decides.

If it stops early, it says how many records are stored, and prints the command that
resumes without storing any twice.

If it was killed, run the same command again: the cluster tracks the progress of a file,
and of a pipe of 1,000 records or more. After a successful run, the next starts over.`,
		Example: `  echo '{"cents": 500}' | logd append accounts --create
  logd append quakes earthquakes.ndjson --create --key properties.net --event-time properties.time
  logd append orders orders.csv --key "order id" --event-time placed --time-zone Europe/Berlin
  logd append orders orders.csv --key "order id" --dry-run
  tail -f app.log | logd append logs --type level`,
		Annotations: command.PrintsJSON("{topic, records, first, last, skip}; after a failure also {error, line, unsure}"),
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg.Topic, cfg.Stdin, cfg.Stderr, cfg.Command = args[0], cmd.InOrStdin(), cmd.ErrOrStderr(), commandLine(cmd, args)
			if len(args) > 1 {
				cfg.File = args[1]
			}
			im, err := importer.Open(cmd.Context(), cfg)
			if err != nil {
				return err
			}
			defer im.Close()
			if dryRun {
				return im.DryRun(cmd.Context(), cmd.OutOrStdout())
			}
			c, err := command.Connect(cmd, command.ConnectWait)
			if err != nil {
				return err
			}
			defer c.Close()
			return im.Run(cmd.Context(), c.Client, c.Conn, func(result any, text func(io.Writer)) error { return command.NewResult(result, text).Print(cmd) })
		},
	}
	flags, in := cmd.Flags(), &cfg.Input
	flags.SortFlags = false
	flags.StringVar(&in.Key, "key", "", "the `field` that holds the key: a column, or a path like user.id")
	flags.StringVar(&in.Type, "type", "", "the `field` that holds the record's type")
	flags.StringVar(&in.EventTime, "event-time", "", "the `field` that holds the event time, as a date or a Unix time")
	flags.BoolVar(&in.AllowEmpty, "allow-empty", false, "store a record even if one of those fields is missing, null or empty")
	flags.BoolVar(&in.Records, "records", false, "take whole records, as \"logd read\" prints them, and keep their partitions")
	flags.BoolVar(&cfg.Create, "create", false, "create the topic if it does not exist")
	flags.BoolVar(&dryRun, "dry-run", false, "print the records as NDJSON, and store nothing; needs no server")

	flags.AddFlagSet(formatFlags(in))
	flags.StringVar(&in.DateOrder, "date-order", "", "the `order` of a date like 03/04/2025: dmy, mdy or ymd")
	flags.StringVar(&in.TimeZone, "time-zone", "", "the `zone` of times that have none, like Europe/Berlin, Local or +01:00 (default UTC)")
	flags.StringVar(&in.TimeUnit, "time-unit", "", "the `unit` of times that are numbers: s, ms, us, ns or excel")

	flags.Int64Var(&in.Skip, "skip", 0, "skip the first `count` records, which are stored already")
	flags.BoolVar(&cfg.Again, "again", false, "store the whole input, even the part that an unfinished run has stored")
	flags.Var(&cfg.Unsure, "unsure", "the commit whose outcome an earlier run did not learn, as that run printed it")
	for flag, choices := range map[string][]string{"format": input.Formats, "date-order": input.DateOrders, "time-unit": input.TimeUnits} {
		_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
	}
	command.TypedOnly(cmd, "dry-run", "skip", "again", "unsure")
	command.AddClientFlags(cmd)
	return cmd
}

// formatFlags returns the flags that say how to split an input into records.
func formatFlags(in *input.Options) *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.StringVar((*string)(&in.Format), "format", "", "the input's `format`: ndjson, json, csv or tsv")
	flags.StringVar(&in.Encoding, "encoding", "", "the input's `encoding`, like windows-1252, utf-16le or shift_jis (default utf-8)")
	flags.StringVar(&in.Delimiter, "delimiter", "", "the `character` between cells, or \"tab\"")
	flags.IntVar(&in.HeaderRow, "header-row", 0, "the `line` that names the columns")
	flags.StringSliceVar(&in.Columns, "columns", nil, "the columns' `names`, for a table without a header or instead of its --header-row")
	flags.BoolVar(&in.KeepNames, "keep-names", false, "store \"Order ID\" as it is spelled, and not as \"order_id\"")
	flags.BoolVar(&in.PadRows, "pad-rows", false, "treat a short row's missing cells as empty")
	flags.BoolVar(&in.NoQuotes, "no-quotes", false, "treat quotation marks in a table as ordinary characters")
	flags.BoolVar(&in.Verbatim, "verbatim", false, "keep spaces around cells, rows that look like totals, and keys that look rounded")
	return flags
}

// commandLine writes this command for a POSIX shell, without the flags that say where to resume.
func commandLine(cmd *cobra.Command, args []string) string {
	words := []string{cmd.CommandPath()}
	for _, arg := range args {
		if arg != "-" && strings.HasPrefix(arg, "-") {
			arg = "./" + arg
		}
		words = append(words, quoteForShell(arg))
	}
	cmd.Flags().Visit(func(f *pflag.Flag) {
		value := f.Value.String()
		if _, list := f.Value.(pflag.SliceValue); list {
			value = value[1 : len(value)-1] // It is CSV in brackets.
		}
		switch {
		case slices.Contains([]string{"skip", "again", "unsure"}, f.Name), command.FromVariable(cmd, f.Name):
		case f.Name == "token":
			words = append(words, "--token SECRET")
		case f.Value.Type() != "bool":
			words = append(words, "--"+f.Name, quoteForShell(value))
		case value == "true":
			words = append(words, "--"+f.Name)
		default: // It may override a variable.
			words = append(words, "--"+f.Name+"=false")
		}
	})
	return strings.Join(words, " ")
}

var plainWord = regexp.MustCompile(`^[\w.,:/+@-]+$`)

func quoteForShell(text string) string {
	switch {
	case plainWord.MatchString(text):
		return text
	case strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) || r == '\ufffd' }):
		var b strings.Builder
		for _, c := range []byte(text) {
			fmt.Fprintf(&b, `\%03o`, c)
		}
		return "$'" + b.String() + "'"
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
