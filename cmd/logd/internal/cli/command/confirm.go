package command

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
)

// AddConfirmFlags gives cmd the flags that approve reads.
func AddConfirmFlags(cmd *cobra.Command) {
	cmd.Flags().BoolP("yes", "y", false, "go ahead without asking")
	cmd.Flags().Bool("dry-run", false, "only show what would happen")
	TypedOnly(cmd, "yes", "dry-run")
}

// Confirm shows a destructive change before it is made, and reports whether to make
// it. Under --dry-run the preview is the command's output, with subject as its JSON,
// and the answer is no without an error. It asks only on a terminal.
func Confirm(cmd *cobra.Command, question string, subject any, preview func(io.Writer)) (bool, error) {
	if DryRun(cmd) {
		return false, Show(cmd, subject, preview)
	}
	_ = output.Table(cmd.ErrOrStderr(), preview) // Nobody is there to read it.
	if yes, _ := cmd.Flags().GetBool("yes"); yes {
		return true, nil
	}
	if !output.IsTerminal(cmd.InOrStdin()) || !output.IsTerminal(cmd.ErrOrStderr()) {
		return false, errors.New("nothing was changed; add --yes to go ahead")
	}
	fmt.Fprint(cmd.ErrOrStderr(), question, " [y/N] ")
	answer := make(chan string, 1)
	go func() { // Nothing can interrupt a read from a terminal.
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case text := <-answer:
		if text == "y" || text == "yes" {
			return true, nil
		}
		return false, errors.New("nothing was changed")
	case <-cmd.Context().Done():
		fmt.Fprintln(cmd.ErrOrStderr())
		return false, exit.Interrupted(errors.New("nothing was changed"))
	}
}

func DryRun(cmd *cobra.Command) bool {
	dry, _ := cmd.Flags().GetBool("dry-run")
	return dry
}
