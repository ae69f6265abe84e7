package command

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
)

// AddConfirmFlags gives cmd --yes and --dry-run, which [Confirm] reads.
func AddConfirmFlags(cmd *cobra.Command) {
	cmd.Flags().BoolP("yes", "y", false, "go ahead without asking")
	cmd.Flags().Bool("dry-run", false, "only show what would happen")
	TypedOnly(cmd, "yes", "dry-run")
}

// Yes reports whether --yes is set.
func Yes(cmd *cobra.Command) bool { return boolFlag(cmd, "yes") }

// DryRun reports whether --dry-run is set.
func DryRun(cmd *cobra.Command) bool { return boolFlag(cmd, "dry-run") }

// Confirm previews a destructive change, and reports whether to make it. It asks only on
// a terminal. Under --dry-run it prints the preview as the command's result, with
// subject as its JSON, and returns false without an error.
func Confirm(cmd *cobra.Command, question string, subject any, preview func(io.Writer)) (bool, error) {
	if DryRun(cmd) {
		return false, NewResult(subject, preview).Print(cmd)
	}
	_ = output.Table(cmd.ErrOrStderr(), preview) // There is nowhere to report a failure of standard error.
	if Yes(cmd) {
		return true, nil
	}
	if !output.IsTerminal(cmd.InOrStdin()) || !output.IsTerminal(cmd.ErrOrStderr()) {
		return false, errors.New("nothing was changed; add --yes to go ahead")
	}
	fmt.Fprint(cmd.ErrOrStderr(), question, " [y/N] ")
	line, _ := Interruptible(cmd.Context(), func() (string, error) { return bufio.NewReader(cmd.InOrStdin()).ReadString('\n') })
	switch answer := strings.ToLower(strings.TrimSpace(line)); {
	case cmd.Context().Err() != nil:
		fmt.Fprintln(cmd.ErrOrStderr())
		return false, exit.Interrupted(errors.New("nothing was changed"))
	case answer == "y" || answer == "yes":
		return true, nil
	}
	return false, errors.New("nothing was changed")
}

// Interruptible calls f, but returns ctx's cause as soon as ctx ends, and leaves f
// running. It is for I/O on a terminal or a pipe, which nothing can cancel.
func Interruptible[T any](ctx context.Context, f func() (T, error)) (zero T, _ error) {
	var v T
	done := make(chan error, 1)
	go func() {
		var err error
		v, err = f()
		done <- err
	}()
	select {
	case err := <-done:
		return v, err
	case <-ctx.Done():
		return zero, context.Cause(ctx)
	}
}
