// Package archive has the commands under "logd archive".
package archive

import (
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/internal/jsonform"
)

// Command returns "logd archive".
func Command() *cobra.Command {
	return command.Group("archive", "Check the continuous archive", statusCommand(), syncCommand(), listCommand(), deletionsCommand(), verifyCommand())
}

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show what the archive can restore, and its lag",
		Long: `Show the ranges that the archive can restore, how far it is behind, and what keeps the
leader from archiving. It needs no quorum.`,
		Example:     "  logd archive status",
		Annotations: command.PrintsJSON("the status"),
		RunE: command.WithClient(func(cmd *cobra.Command, c *command.Client, _ []string) (*command.Result, error) {
			s, err := c.ArchiveStatus(cmd.Context())
			return command.NewResult(s, func(w io.Writer) { writeStatus(w, s) }), err
		}),
	}
	command.AddClientFlags(cmd)
	return cmd
}

func syncCommand() *cobra.Command {
	var wait time.Duration
	cmd := &cobra.Command{
		Use:         "sync",
		Short:       "Wait until all that is committed is archived",
		Long:        "Upload now, check the bucket's listing, and return once every earlier commit can be restored.",
		Example:     "  logd archive sync --wait 10m",
		Annotations: command.PrintsJSON("the status"),
		RunE: command.WithClient(func(cmd *cobra.Command, c *command.Client, _ []string) (*command.Result, error) {
			s, err := c.SyncArchive(cmd.Context(), wait)
			return command.NewResult(s, func(w io.Writer) { writeStatus(w, s) }), err
		}),
	}
	command.DurationVar(cmd, &wait, "wait", time.Minute, "fail after this `duration`, at most 1h")
	command.AddClientFlags(cmd)
	return cmd
}

func writeStatus(w io.Writer, s api.ArchiveStatus) {
	if s.URL == "" {
		output.Linef(w, "Nothing is archived. Start every node with --archive.")
		return
	}
	output.Linef(w, "Archive: %s, history %s, %s", s.URL, s.History, output.Bytes(s.Bytes))
	output.Linef(w, "Keep:    %s", jsonform.FormatDuration(s.Keep))
	output.Linef(w, "Lag:     %v", s.Lag.Round(100*time.Millisecond))
	for i, r := range s.Ranges {
		if i > 0 {
			output.Linef(w, "Gap:     nothing between these ranges can be restored")
		}
		output.Linef(w, "Range:   position %d at %s, through %d at %s", r.From.Position, r.From.Time.Format(time.RFC3339), r.Through.Position, r.Through.Time.Format(time.RFC3339))
	}
	if s.AwaitingBase {
		output.Linef(w, "Base:    the latest commits cannot be restored until one is uploaded")
	}
	if s.Error != "" {
		output.Linef(w, "Error:   %s", s.Error)
	}
}
