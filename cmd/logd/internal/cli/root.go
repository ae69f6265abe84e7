// Package cli is the logd command line: [Run] runs it. This package has the root command,
// shell completion, and the flags of "append", "demo" and "dev". The other commands are in the
// packages beneath it, by noun, and share package command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/logd/logd/cmd/logd/internal/cli/archive"
	"github.com/logd/logd/cmd/logd/internal/cli/cluster"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/consume"
	"github.com/logd/logd/cmd/logd/internal/cli/consumer"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/cmd/logd/internal/cli/schedule"
	"github.com/logd/logd/cmd/logd/internal/cli/security"
	"github.com/logd/logd/cmd/logd/internal/cli/serve"
	"github.com/logd/logd/cmd/logd/internal/cli/topic"
)

const rootHelp = `logd is a replicated event log and consumer engine.

Data goes to standard output, and everything else to standard error. A terminal gets
control characters escaped. Tables may change; --json only ever gains fields.

A duration is like 90s or 7d, and a size like 500MB or 1.5GiB. A time is RFC 3339,
Unix seconds, or a duration for that long ago.

A command that has --yes first shows what it would do. On a terminal it then asks;
elsewhere it fails unless --yes is given. --dry-run only prints that preview.

A flag that is not given reads a variable: --token-file reads LOGD_TOKEN_FILE. That
applies to every command with the flag, so export only those that mean the same
everywhere, like LOGD_ADDR, LOGD_TOKEN and LOGD_CA. Flags that confirm or direct a
destructive change, like --yes and --dry-run, read no variable.

` + exit.Help

// Run is the whole program. [exit.Status] gives the exit status for its error.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) error {
	root := NewRoot(stdin, stdout, stderr)
	parsed := false // Any error before this is set is a mistake in the command line.
	// Cobra runs only the nearest PersistentPreRunE, so no other command may have one.
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(command.ReadEnvironment(cmd.Flags()), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		parsed = err == nil
		return err
	}
	root.SetArgs(append([]string{}, args...)) // Given nil, cobra would read os.Args.
	// Check for a mistyped subcommand first. Cobra would complain about its flags
	// instead, or obey --help and succeed.
	cmd, rest, _ := root.Find(args)
	var err error
	if cmd != root && len(rest) > 0 && !strings.HasPrefix(rest[0], "-") {
		err = command.RejectUnknown(cmd, rest)
	}
	if err == nil {
		cmd, err = root.ExecuteContextC(ctx)
	}
	switch {
	case err != nil && !parsed:
		return exit.Usage(fmt.Errorf("%s\n%s", strings.TrimSpace(err.Error()), usageHint(cmd)))
	case ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))):
		return exit.Interrupted(err)
	}
	return err
}

// NewRoot returns the tree of commands, which is good for one run.
func NewRoot(stdin io.Reader, stdout, stderr io.Writer) *cobra.Command {
	root := &cobra.Command{
		Use:   "logd",
		Short: "A replicated event log and consumer engine",
		Long:  rootHelp,
		Example: `  logd serve
  logd topic create orders
  logd read orders --follow
  logd consumer list --watch`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	root.AddCommand(serve.Command(), archive.Command(), schedule.Command(), appendCommand(), demoCommand(), devCommand(), versionCommand())
	root.AddCommand(slices.Concat(topic.Commands(), consume.Commands(), consumer.Commands(), cluster.Commands(), security.Commands())...)
	addCompletion(root)
	for _, cmd := range root.Commands() {
		command.Finish(cmd)
	}
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Example = "  logd help consumer reset"
	help.Args = func(_ *cobra.Command, args []string) error {
		cmd, rest, _ := root.Find(args)
		return command.RejectUnknown(cmd, rest)
	}
	return root
}

func usageHint(cmd *cobra.Command) string {
	hint := fmt.Sprintf("See `%s --help`", cmd.CommandPath())
	if cmd.HasSubCommands() {
		return hint
	}
	return fmt.Sprintf("Usage: %s %s\n%s", cmd.Parent().CommandPath(), cmd.Use, hint)
}
