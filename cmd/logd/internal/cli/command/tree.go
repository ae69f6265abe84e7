package command

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// Group returns a command that only holds subcommands. The first line of help is its summary.
func Group(name, help string, subcommands ...*cobra.Command) *cobra.Command {
	summary, _, _ := strings.Cut(help, ".\n")
	cmd := &cobra.Command{Use: name, Short: summary, Long: help}
	cmd.AddCommand(subcommands...)
	return cmd
}

// ClientGroup is a [Group] whose subcommands all talk to a cluster.
func ClientGroup(name, help string, subcommands ...*cobra.Command) *cobra.Command {
	cmd := Group(name, help, subcommands...)
	AddClientFlags(cmd)
	return cmd
}

// Finish fills in what follows from the declarations of cmd and the commands under it:
// how many arguments each takes, the help on --json, and a group's examples.
func Finish(cmd *cobra.Command) {
	if !cmd.HasSubCommands() {
		if cmd.Args == nil {
			cmd.Args = countArguments(Placeholders(cmd))
		}
		if shape := cmd.Annotations[JSONAnnotation]; shape != "" {
			cmd.Long = cmp.Or(cmd.Long, cmd.Short+".") + "\n\nWith --json it prints " + shape + "."
		}
		return
	}
	var examples []string
	for _, sub := range cmd.Commands() {
		Finish(sub)
		first, _, _ := strings.Cut(sub.Example, "\n")
		examples = append(examples, first)
	}
	cmd.Example, cmd.Args = strings.Join(examples, "\n"), RejectUnknown
	// Without a RunE, cobra answers a mistyped subcommand with the help, and succeeds.
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
}

// Placeholders returns the arguments in cmd's Use line before any flag, like "TOPIC" and "[KEY]".
func Placeholders(cmd *cobra.Command) []string {
	arguments, _, _ := strings.Cut(cmd.Use, " -")
	return strings.Fields(arguments)[1:]
}

// countArguments takes "[NAME]" as optional, and a last "NAME..." as repeatable.
func countArguments(placeholders []string) cobra.PositionalArgs {
	most := len(placeholders)
	least := len(slices.DeleteFunc(slices.Clone(placeholders), func(p string) bool { return p[0] == '[' }))
	switch {
	case most == 0:
		return cobra.NoArgs
	case strings.Contains(placeholders[most-1], "..."):
		return cobra.MinimumNArgs(least)
	case least == most:
		return cobra.ExactArgs(most)
	}
	return cobra.RangeArgs(least, most)
}

// RejectUnknown fails if cmd is a group and args, which name none of its subcommands, remain.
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
