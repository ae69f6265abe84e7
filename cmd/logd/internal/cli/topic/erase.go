package topic

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/internal/jsonform"
)

func eraseCommand() *cobra.Command {
	var key string
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "erase TOPIC [KEY]",
		Short: "Erase every record of a key",
		Long: `Erase every record of a key for good, with its dead letters, schedules and snapshots.
A tombstone with the key stays, so that consumers can delete what they derived.
The bytes leave every member's files within an hour, or at once with --wait.`,
		Example: `  logd erase customers customer-7 --dry-run
  logd erase customers customer-7 --yes --wait 10m`,
		Annotations: command.PrintsJSON("{records, dead_letters, schedules, tombstone}"),
		PreRunE: func(_ *cobra.Command, args []string) error {
			if (len(args) == 2) == (key != "") {
				return exit.Usage(errors.New("give either a KEY or --key-base64, like `logd erase customers customer-7`"))
			}
			return nil
		},
		RunE: command.WithClient(func(cmd *cobra.Command, c *command.Client, args []string) (*command.Result, error) {
			if len(args) == 2 {
				key = args[1]
			}
			subject := fmt.Sprintf("key %q of topic %s", jsonform.KeyBytes(key), args[0])
			preview, err := c.Erase(cmd.Context(), args[0], key, client.EraseOptions{DryRun: true, Wait: wait})
			if err != nil {
				return nil, err
			}
			if ok, err := command.Confirm(cmd, "Erase it?", preview, func(w io.Writer) {
				output.Linef(w, "This erases %s for good: %s.", subject, describeErasure(preview))
			}); !ok {
				return nil, err
			}
			erased, err := c.Erase(cmd.Context(), args[0], key, client.EraseOptions{Wait: wait})
			files := "The bytes leave the members' files within an hour."
			if wait > 0 {
				files = "No member's files hold them."
			}
			return command.Message(erased, "Erased %s: %s. %s", subject, describeErasure(erased), files), err
		}),
	}
	command.ParsedVar(cmd, &key, "key-base64", command.ParseKeyBase64, "a binary or empty `key`, instead of KEY")
	command.DurationVar(cmd, &wait, "wait", 0, "wait up to this `duration`, at most 1h, until no member's files hold the records; fail, with the key erased, if one may")
	command.TypedOnly(cmd, "key-base64")
	command.AddConfirmFlags(cmd)
	command.AddClientFlags(cmd)
	return cmd
}

func describeErasure(e api.Erasure) string {
	return fmt.Sprintf("%s, %s and %s", output.Count(e.Records, "record"), output.Count(e.DeadLetters, "dead letter"), output.Count(e.Schedules, "schedule"))
}
