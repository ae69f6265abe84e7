// Package cli is the logd command line. [Run] runs it.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/logd/logd/cmd/logd/internal/cli/cluster"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/consume"
	"github.com/logd/logd/cmd/logd/internal/cli/consumer"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/cmd/logd/internal/cli/security"
	"github.com/logd/logd/cmd/logd/internal/cli/serve"
	"github.com/logd/logd/cmd/logd/internal/cli/topic"
)

// nouns has the top-level commands. Each lives in a file of its own.
func nouns() []*cobra.Command {
	return []*cobra.Command{
		serve.Command(),
		topic.Command(),
		appendCommand(),
		topic.ReadCommand(),
		topic.GetCommand(),
		consume.Command(),
		consume.RouteCommand(),
		consumer.Command(),
		consumer.QueueCommand(),
		consumer.InstanceCommand(),
		cluster.Command(),
		cluster.BackupCommand(),
		cluster.RestoreCommand(),
		security.TokenCommand(),
		security.CertCommand(),
		demoCommand(),
		versionCommand(),
	}
}

// Run is the whole program. Data goes to stdout, and everything else to stderr.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) error {
	root := NewRoot(stdin, stdout, stderr)
	understood := false
	// Cobra runs only the nearest of these, so no command may have its own.
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(command.ReadEnvironment(cmd.Flags()), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		understood = err == nil
		return err
	}
	root.SetArgs(append([]string{}, args...)) // Given nil, cobra would read os.Args.
	// Cobra would first complain of the verb's flags, or obey --help and succeed.
	cmd, rest, _ := root.Find(args)
	var err error
	if cmd != root && len(rest) > 0 && !strings.HasPrefix(rest[0], "-") {
		err = command.RejectUnknown(cmd, rest)
	}
	if err == nil {
		cmd, err = root.ExecuteContextC(ctx)
	}
	switch {
	case err != nil && !understood:
		return exit.Usage(fmt.Errorf("%s\n%s", strings.TrimSpace(err.Error()), usageHint(cmd)))
	case ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))):
		return exit.Interrupted(err)
	}
	return err
}

func NewRoot(stdin io.Reader, stdout, stderr io.Writer) *cobra.Command {
	root := &cobra.Command{
		Use:   "logd",
		Short: "A replicated event log and consumer engine",
		Long: `logd is a replicated event log and consumer engine.

A flag also reads a variable: --addr reads LOGD_ADDR. The flag wins. Those that
approve or aim a destructive change, like --yes, must be typed.

` + exit.Help,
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
	root.AddCommand(nouns()...)
	addCompletion(root)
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
