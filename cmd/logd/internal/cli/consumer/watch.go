package consumer

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/internal/rpc"
)

const (
	// refreshTimeout is how long a refresh may take before the user is told that the figures are old.
	refreshTimeout = 3 * time.Second
	// minWatchInterval keeps a watch from being a load test.
	minWatchInterval = 50 * time.Millisecond
)

// watch prints what fetch returns after every interval, until the command is interrupted.
// It redraws a terminal, and appends to any other output. It keeps trying during an outage.
func watch(cmd *cobra.Command, interval time.Duration, fetch func(context.Context) (*command.Result, error)) error {
	if interval < minWatchInterval {
		return exit.Usage(fmt.Errorf("--interval must be at least %v", minWatchInterval))
	}
	out := cmd.OutOrStdout()
	live := output.CanRedraw(out) && !command.WantsJSON(cmd)
	if live {
		fmt.Fprint(out, "\x1b[2J")
		defer fmt.Fprint(out, "\r\x1b[K") // Erase the echoed ^C, which would precede the shell's prompt.
	}
	var figures strings.Builder
	heading := "No figures"
	for {
		ctx, cancel := context.WithTimeout(cmd.Context(), refreshTimeout)
		result, err := fetch(ctx)
		timedOut := ctx.Err() != nil
		cancel()
		switch {
		case cmd.Context().Err() != nil:
			return nil
		case err != nil && !timedOut && !rpc.IsRetryable(err):
			return err
		case err != nil && live:
			err = redraw(out.(*os.File), fmt.Sprintf("%s. THE CLUSTER DOES NOT ANSWER; trying again.\n\n%s", heading, &figures))
		case err != nil:
			output.Linef(cmd.ErrOrStderr(), "The cluster does not answer; trying again: %v", err)
			err = nil
		case command.WantsJSON(cmd):
			err = result.Print(cmd)
		default:
			heading = "As of " + output.CellText(time.Now())
			figures.Reset()
			_ = output.Table(&figures, result.Text) // A builder cannot fail.
			if live {
				err = redraw(out.(*os.File), fmt.Sprintf("%s. Ctrl-C ends.\n\n%s", heading, &figures))
			} else {
				_, err = fmt.Fprintf(out, "%s\n%s\n", heading, &figures)
			}
		}
		if err != nil || !rpc.Sleep(cmd.Context(), interval) {
			return err
		}
	}
}

// redraw replaces the screen's content with text, cut to fit. Wide characters could still
// wrap, so wrapping is turned off. The same write turns it on again, because the process
// may end at any time.
func redraw(screen *os.File, text string) error {
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	if width, height, err := term.GetSize(int(screen.Fd())); err == nil && width > len("...") && height > 2 {
		if len(lines) >= height {
			lines = append(lines[:height-2], fmt.Sprintf("(%d more lines)", len(lines)-height+2))
		}
		for i, line := range lines {
			lines[i] = output.Truncate(line, width)
		}
	}
	_, err := fmt.Fprintf(screen, "\x1b[H\x1b[?7l\x1b[K%s\n\x1b[J\x1b[?7h", strings.Join(lines, "\n\x1b[K"))
	return err
}
