package command

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/logd/logd/cmd/logd/internal/cli/output"
)

// AddJSONFlag gives cmd, and the commands under it, the flag that show reads.
func AddJSONFlag(cmd *cobra.Command) {
	cmd.PersistentFlags().Bool("json", false, "print JSON, as the HTTP API spells it")
}

func WantsJSON(cmd *cobra.Command) bool {
	asJSON, _ := cmd.Flags().GetBool("json")
	return asJSON
}

// Show prints v as one line of JSON under --json, and otherwise what text writes,
// with its tabs aligned.
func Show(cmd *cobra.Command, v any, text func(io.Writer)) error {
	if WantsJSON(cmd) {
		return output.JSON(cmd.OutOrStdout(), v)
	}
	return output.Table(cmd.OutOrStdout(), text)
}
