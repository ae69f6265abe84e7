// Command logd runs a node, and talks to a cluster.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

// signalEcho is how long a second signal counts as the first again. Programs like
// timeout signal a process and then its group.
const signalEcho = 300 * time.Millisecond

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() { time.AfterFunc(signalEcho, stop) }) // A second signal ends the process at once.
	if err := run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr); err != nil {
		os.Exit(complain(os.Stderr, err))
	}
}

// nouns has the top-level commands. Each lives in a file of its own.
func nouns() []*cobra.Command {
	return []*cobra.Command{
		serveCommand(),
		topicCommand(),
		appendCommand(),
		readCommand(),
		getCommand(),
		consumeCommand(),
		routeCommand(),
		consumerCommand(),
		queueCommand(),
		instanceCommand(),
		clusterCommand(),
		backupCommand(),
		restoreCommand(),
		tokenCommand(),
		certCommand(),
		demoCommand(),
		versionCommand(),
	}
}

// run is the whole program. Data goes to stdout, and everything else to stderr.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) error {
	root := rootCommand(stdin, stdout, stderr)
	understood := false
	// Cobra runs only the nearest of these, so no command may have its own.
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(readEnvironment(cmd.Flags()), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		understood = err == nil
		return err
	}
	root.SetArgs(append([]string{}, args...)) // Given nil, cobra would read os.Args.
	// Cobra would first complain of the verb's flags, or obey --help and succeed.
	cmd, rest, _ := root.Find(args)
	var err error
	if cmd != root && len(rest) > 0 && !strings.HasPrefix(rest[0], "-") {
		err = refuseVerb(cmd, rest)
	}
	if err == nil {
		cmd, err = root.ExecuteContextC(ctx)
	}
	switch {
	case err != nil && !understood:
		return usageError{fmt.Errorf("%s\n%s", strings.TrimSpace(err.Error()), usageHint(cmd))}
	case ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))):
		return interruptedError{err}
	}
	return err
}

func rootCommand(stdin io.Reader, stdout, stderr io.Writer) *cobra.Command {
	root := &cobra.Command{
		Use:   "logd",
		Short: "A replicated event log and consumer engine",
		Long: `logd is a replicated event log and consumer engine.

A flag also reads a variable: --addr reads LOGD_ADDR. The flag wins. Those that
approve or aim a destructive change, like --yes, must be typed.

` + exitStatusHelp,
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
		return refuseVerb(cmd, rest)
	}
	return root
}

// noun returns a command that only holds verbs.
func noun(name, short string, verbs ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short}
	cmd.AddCommand(verbs...)
	return asNoun(cmd)
}

// asNoun gives cmd the first example of each of its verbs, and makes it refuse others.
func asNoun(cmd *cobra.Command) *cobra.Command {
	var examples []string
	for _, verb := range cmd.Commands() {
		first, _, _ := strings.Cut(verb.Example, "\n")
		examples = append(examples, first)
	}
	cmd.Example, cmd.Args = strings.Join(examples, "\n"), refuseVerb
	// Without this, cobra takes a mistyped verb for a call for help, and succeeds.
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	return cmd
}

// refuseVerb fails if cmd has verbs, and args are left that named none of them.
func refuseVerb(cmd *cobra.Command, args []string) error {
	if len(args) == 0 || !cmd.HasSubCommands() {
		return nil
	}
	cmd.SuggestionsMinimumDistance = 2
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("unknown command %q for %q; did you mean %s?", args[0], cmd.CommandPath(), strings.Join(near, " or "))
	}
	return fmt.Errorf("unknown command %q for %q", args[0], cmd.CommandPath())
}

func usageHint(cmd *cobra.Command) string {
	hint := fmt.Sprintf("See `%s --help`", cmd.CommandPath())
	if cmd.HasSubCommands() {
		return hint
	}
	return fmt.Sprintf("Usage: %s %s\n%s", cmd.Parent().CommandPath(), cmd.Use, hint)
}
