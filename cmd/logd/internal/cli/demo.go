package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/logd/logd/api"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/cmd/logd/internal/demo"
	"github.com/logd/logd/cmd/logd/internal/input"
)

const (
	// instanceFlag is how the demo starts this executable as an instance of its projection.
	instanceFlag = "demo-instance-of"
	// maxTotalRows keeps the table of totals on one screen.
	maxTotalRows = 15
)

func demoCommand() *cobra.Command {
	var opts input.Options
	var instanceOf []string
	cmd := &cobra.Command{
		Use:   "demo [FILE]",
		Short: "Kill a leader and a consumer, and check the totals",
		Long: `Start three nodes and two instances of a projection that counts records by key.
Half-way through the records, kill the leader and one instance with SIGKILL. Then
compare the projection's table with a count of the input, and fail if they differ.

FILE is JSON, CSV or TSV, read as by "logd append" and with its flags for the format,
and "-" is standard input. The default is made-up orders. Everything runs on
loopback, in a temporary directory that is removed.`,
		Example: `  logd demo
  logd demo earthquakes.ndjson --key properties.net`,
		Annotations: command.PrintsJSON("{totals}"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(instanceOf) > 0 {
				return demo.RunInstance(cmd.Context(), instanceOf)
			}
			if len(args) > 0 && opts.Key == "" {
				return exit.Usage(errors.New("name the field to count by, like --key user.id (with make, KEY=user.id)"))
			}
			opts.Key = cmp.Or(opts.Key, demo.OrderKey)
			opts.Notify = func(note string) { output.Linef(cmd.ErrOrStderr(), "%s", note) }
			return runDemo(cmd, args, opts)
		},
	}
	cmd.Flags().StringVar(&opts.Key, "key", "", "the `field` to count by, with dots for one that is nested (for the orders: "+demo.OrderKey+")")
	cmd.Flags().StringSliceVar(&instanceOf, instanceFlag, nil, "")
	_ = cmd.Flags().MarkHidden(instanceFlag)
	formatFlags(&opts).VisitAll(func(f *pflag.Flag) {
		f.Hidden = true
		cmd.Flags().AddFlag(f)
	})
	command.AddJSONFlag(cmd)
	return cmd
}

func runDemo(cmd *cobra.Command, args []string, opts input.Options) error {
	// A closed terminal or pipe, or a second interrupt, must not skip the cleanup.
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	executable, err := os.Executable()
	if err != nil {
		return err
	}
	var totals []demo.Total
	records, err := demoRecords(ctx, cmd.InOrStdin(), args, opts)
	if err == nil {
		totals, err = demo.Run(ctx, demo.Config{
			Executable: executable, InstanceArgs: []string{"demo", "--" + instanceFlag}, Records: records, Progress: cmd.ErrOrStderr(),
		})
	}
	switch {
	case err != nil && errors.Is(err, context.Cause(ctx)):
		return fmt.Errorf("the demo was stopped: %w", err)
	case err != nil:
		return err
	}
	return showTotals(cmd, opts.Key, totals)
}

func demoRecords(ctx context.Context, stdin io.Reader, args []string, opts input.Options) ([]api.Draft, error) {
	if len(args) == 0 {
		return demo.Read(demo.Orders(), opts)
	}
	return command.Interruptible(ctx, func() ([]api.Draft, error) {
		name, in := "standard input", stdin
		if args[0] != "-" {
			file, err := os.Open(args[0])
			if err != nil {
				return nil, err
			}
			defer file.Close()
			name, in, opts.Name = args[0], file, args[0]
		}
		records, err := demo.Read(in, opts)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		return records, nil
	})
}

// showTotals prints the totals, and fails if the projection's differ from the input's.
func showTotals(cmd *cobra.Command, key string, totals []demo.Total) error {
	var all, rest demo.Total
	wrong := 0
	shown := totals
	if len(totals) > maxTotalRows {
		shown = totals[:maxTotalRows-5]
	}
	for i, t := range totals {
		all.Expected += t.Expected
		if i >= len(shown) {
			rest.Count, rest.Expected = rest.Count+t.Count, rest.Expected+t.Expected
		}
		if !t.Matches {
			wrong++
		}
	}
	err := command.NewResult(map[string][]demo.Total{"totals": totals}, func(w io.Writer) {
		output.Row(w)
		output.Row(w, strings.ToUpper(key), "IN THE TABLE", "IN THE INPUT")
		for _, t := range shown {
			cells := []any{output.Truncate(t.Key, output.MaxKeyRunes), demo.Number(t.Count), demo.Number(t.Expected)}
			if !t.Matches {
				cells = append(cells, "DIFFERS")
			}
			output.Row(w, cells...)
		}
		if more := len(totals) - len(shown); more > 0 {
			output.Row(w, fmt.Sprintf("(%s more)", demo.Number(more)), demo.Number(rest.Count), demo.Number(rest.Expected))
		}
		if wrong == 0 {
			fmt.Fprintf(w, "\nOK: each record (%s in all) was applied exactly once, and in order.\n", demo.Number(all.Expected))
		}
	}).Print(cmd)
	if err == nil && wrong > 0 {
		err = fmt.Errorf("the table differs from the input for %s of %s keys", demo.Number(wrong), demo.Number(len(totals)))
	}
	return err
}
