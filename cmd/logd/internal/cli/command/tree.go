package command

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// Group returns a command that only holds verbs.
func Group(name, short string, verbs ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short}
	cmd.AddCommand(verbs...)
	return AsGroup(cmd)
}

// AsGroup gives cmd the first example of each of its verbs, and makes it refuse others.
func AsGroup(cmd *cobra.Command) *cobra.Command {
	var examples []string
	for _, verb := range cmd.Commands() {
		first, _, _ := strings.Cut(verb.Example, "\n")
		examples = append(examples, first)
	}
	cmd.Example, cmd.Args = strings.Join(examples, "\n"), RejectUnknown
	// Without this, cobra takes a mistyped verb for a call for help, and succeeds.
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	return cmd
}

// RejectUnknown fails if cmd has verbs, and args are left that named none of them.
func RejectUnknown(cmd *cobra.Command, args []string) error {
	if len(args) == 0 || !cmd.HasSubCommands() {
		return nil
	}
	cmd.SuggestionsMinimumDistance = 2
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("unknown command %q for %q; did you mean %s?", args[0], cmd.CommandPath(), strings.Join(near, " or "))
	}
	return fmt.Errorf("unknown command %q for %q", args[0], cmd.CommandPath())
}
