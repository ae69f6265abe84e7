package archive

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/internal/archive/restore"
)

func listCommand() *cobra.Command {
	var flags SourceFlags
	cmd := &cobra.Command{
		Use:   "list URL",
		Short: "Show what an archive can restore",
		Long: `Show an archive's histories, and the ranges of each that can be restored. It needs no
cluster, and goes by the objects' names alone.`,
		Example:     "  logd archive list s3://backups/logd",
		Annotations: command.PrintsJSON("{ranges}"),
		RunE: func(cmd *cobra.Command, args []string) error {
			var spans []restore.Span
			err := flags.Read(cmd, args[0], func(source restore.Source) (err error) {
				spans, err = restore.Spans(cmd.Context(), source)
				return err
			})
			if err != nil {
				return err
			}
			return command.NewResult(map[string]any{"ranges": spans}, func(w io.Writer) { printSpans(w, spans) }).Print(cmd)
		},
	}
	flags.Add(cmd, "all")
	command.AddJSONFlag(cmd)
	return cmd
}

func printSpans(w io.Writer, spans []restore.Span) {
	output.Row(w, "HISTORY", "FROM", "THROUGH")
	for _, span := range spans {
		output.Row(w, span.History, span.From.String(), span.Through.String())
	}
}

func deletionsCommand() *cobra.Command {
	var flags SourceFlags
	var since time.Time
	cmd := &cobra.Command{
		Use:   "deletions URL",
		Short: "Find the moment before a deletion",
		Long: `Search an archive's log for requests to delete a topic or a consumer, refused ones too.
Each comes with the --until-index that makes "logd restore" stop just before it. It
needs no cluster.`,
		Example:     "  logd archive deletions s3://backups/logd --since 2h",
		Annotations: command.PrintsJSON("{deletions}"),
		RunE: func(cmd *cobra.Command, args []string) error {
			var deletions []restore.Deletion
			err := flags.Read(cmd, args[0], func(source restore.Source) (err error) {
				deletions, err = restore.Deletions(cmd.Context(), source, since)
				return err
			})
			if err != nil {
				return err
			}
			return command.NewResult(map[string]any{"deletions": deletions}, func(w io.Writer) {
				output.Row(w, "TIME", "KIND", "NAME", "UNTIL-INDEX", "HISTORY")
				for _, d := range deletions {
					output.Row(w, d.Time, d.Kind, d.Name, d.Before, d.History)
				}
			}).Print(cmd)
		},
	}
	flags.Add(cmd, "all")
	command.ParsedVar(cmd, &since, "since", command.ParseTime, "search only from this `time` on (default: the whole log)")
	command.AddJSONFlag(cmd)
	return cmd
}

func verifyCommand() *cobra.Command {
	var flags SourceFlags
	var scratch string
	cmd := &cobra.Command{
		Use:   "verify URL",
		Short: "Read a whole archive, and name what is missing or damaged",
		Long: `Read and check every base, log object, erasure and cold segment of an archive, and
try a restore. It needs no cluster, but room for one node's data under --scratch. It
fails if it finds a problem.`,
		Example:     "  logd archive verify s3://backups/logd",
		Annotations: command.PrintsJSON("{objects, ranges, problems}"),
		RunE: func(cmd *cobra.Command, args []string) error {
			var report *restore.Report
			err := flags.Read(cmd, args[0], func(source restore.Source) (err error) {
				report, err = restore.Verify(cmd.Context(), source, scratch)
				return err
			})
			if err != nil {
				return fmt.Errorf("the archive could not be checked: %w", err)
			}
			err = command.NewResult(report, func(w io.Writer) {
				printSpans(w, report.Spans)
				output.Linef(w, "\nRead %s whole, and found %s.", output.Count(report.Objects, "object"), output.Count(len(report.Problems), "problem"))
				for _, problem := range report.Problems {
					output.Linef(w, "  %s", problem)
				}
			}).Print(cmd)
			if err == nil && len(report.Problems) > 0 {
				err = fmt.Errorf("the archive has %s", output.Count(len(report.Problems), "problem"))
			}
			return err
		},
	}
	flags.Add(cmd, "all")
	cmd.Flags().StringVar(&scratch, "scratch", "", "the `directory` for the trial restores, which are not encrypted (default: the system's temporary one)")
	command.AddJSONFlag(cmd)
	return cmd
}
