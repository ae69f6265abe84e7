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

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	if err := run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, "logd:", err)
		os.Exit(exitStatus(err))
	}
}

// nouns has the top-level commands. Each lives in a file of its own.
func nouns() []*cobra.Command {
	return []*cobra.Command{
		serveCommand(),
		routeCommand(),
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
	understood := false
	root := &cobra.Command{
		Use:   "logd",
		Short: "A replicated event log and consumer engine",
		Long: `logd is a replicated event log and consumer engine.

Each flag also reads a variable: --peer-listen reads LOGD_PEER_LISTEN. The flag wins.`,
		SilenceErrors: true,
		SilenceUsage:  true,
		// Cobra runs only the nearest of these, so no command may have its own.
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := errors.Join(readEnvironment(cmd.Flags()), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
			understood = err == nil
			return err
		},
	}
	root.AddCommand(nouns()...)
	root.SetArgs(append([]string{}, args...)) // Given nil, cobra would read os.Args.
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !understood {
		return usageError{fmt.Errorf("%w\nSee `%s --help`", err, cmd.CommandPath())}
	}
	return err
}

// noun returns a command that only holds verbs.
func noun(name, short string, verbs ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Args: cobra.NoArgs,
		// Without this, cobra takes a mistyped verb for a call for help, and succeeds.
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(verbs...)
	return cmd
}

// readEnvironment sets each flag that was not given from its variable.
func readEnvironment(flags *pflag.FlagSet) error {
	var problems []error
	flags.VisitAll(func(f *pflag.Flag) {
		name := "LOGD_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if text := os.Getenv(name); text != "" && !f.Changed && f.Name != "help" {
			_ = flags.SetAnnotation(f.Name, variableAnnotation, []string{name}) // The flag exists.
			if err := flags.Set(f.Name, text); err != nil {
				problems = append(problems, fmt.Errorf("%s: %w", name, err))
			}
		}
	})
	return errors.Join(problems...)
}

const variableAnnotation = "variable"

// fromVariable reports whether a flag was set by readEnvironment.
func fromVariable(cmd *cobra.Command, flag string) bool {
	return cmd.Flags().Lookup(flag).Annotations[variableAnnotation] != nil
}

// usageError is a fault in the command line itself.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// exitStatus is 2 for a wrong command line, 3 if no server answered, and else 1.
func exitStatus(err error) int {
	switch {
	case errors.As(err, new(usageError)):
		return 2
	case errors.Is(err, errNoServer):
		return 3
	}
	return 1
}
