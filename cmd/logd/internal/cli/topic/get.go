package topic

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
)

func getCommand() *cobra.Command {
	var position api.Position
	var key string
	var valueOnly bool
	cmd := &cobra.Command{
		Use:   "get TOPIC [KEY]",
		Short: "Print a key's latest record",
		Long: `Print a key's latest record, or the record at --position, as one line of JSON.
The exit status is 4 if there is none, or if the key has been deleted.`,
		Example: `  logd get balances account-7
  logd get orders --position 42
  logd get images logo --value > logo.png`,
		Annotations: command.PrintsJSON("the record, as always"),
		PreRunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 2 && key != "" && !command.FromVariable(cmd, "key-base64") {
				return exit.Usage(errors.New("give either a KEY or --key-base64"))
			}
			if keyed := len(args) == 2 || key != ""; keyed && position > 0 && !command.FromVariable(cmd, "position") || !keyed && position == 0 {
				return exit.Usage(errors.New("give either a KEY or --position, like `logd get balances account-7`"))
			}
			return nil
		},
		RunE: command.WithClient(func(cmd *cobra.Command, c *command.Client, args []string) (_ *command.Result, err error) {
			var r api.Record
			switch {
			case len(args) == 2:
				r, err = c.Latest(cmd.Context(), args[0], args[1])
			case key != "":
				r, err = c.Latest(cmd.Context(), args[0], key)
			default:
				r, err = c.Record(cmd.Context(), args[0], position)
			}
			if err != nil {
				return nil, err
			}
			if valueOnly {
				return nil, printValue(cmd.OutOrStdout(), r)
			}
			return nil, output.JSON(cmd.OutOrStdout(), r)
		}),
	}
	command.ParsedVar(cmd, &position, "position", command.ParsePositive[api.Position], "get the record at this `position`, instead of a key's")
	command.ParsedVar(cmd, &key, "key-base64", command.ParseKeyBase64, "a binary or empty `key`, instead of KEY")
	cmd.Flags().BoolVar(&valueOnly, "value", false, "print only its value, byte for byte; a terminal gets control characters escaped")
	command.AddClientFlags(cmd)
	return cmd
}

func printValue(out io.Writer, r api.Record) (err error) {
	switch {
	case r.Tombstone:
		return api.ErrRecordNotFound.Errorf("the record at position %d is a tombstone, which has no value", r.Position)
	case output.IsTerminal(out):
		_, err = fmt.Fprintln(out, output.Escape(strings.TrimSuffix(string(r.Value), "\n")))
	default:
		_, err = out.Write(r.Value)
	}
	return err
}
