package consumer

import (
	"context"
	"fmt"
	"io"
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
	// lookTimeout is how long old figures may stand without a word that they are old.
	lookTimeout = 3 * time.Second
	// minWatchInterval keeps a watch from being a load test.
	minWatchInterval = 50 * time.Millisecond
)

// watch shows what look returns, again and again, until the command is interrupted.
// It redraws a terminal, and appends to anything else. It outlasts an outage.
func watch(cmd *cobra.Command, interval time.Duration, look func(context.Context) (any, func(io.Writer), error)) error {
	if interval < minWatchInterval {
		return exit.Usage(fmt.Errorf("--interval must be at least %v", minWatchInterval))
	}
	out := cmd.OutOrStdout()
	live := output.CanRedraw(out) && !command.WantsJSON(cmd)
	if live {
		fmt.Fprint(out, "\x1b[2J")
		defer fmt.Fprint(out, "\r\x1b[K") // The prompt would follow the echoed ^C.
	}
	var figures strings.Builder
	heading := "No figures"
	for {
		ctx, cancel := context.WithTimeout(cmd.Context(), lookTimeout)
		v, text, err := look(ctx)
		late := ctx.Err() != nil
		cancel()
		switch {
		case cmd.Context().Err() != nil:
			return nil
		case err != nil && !late && !rpc.IsRetryable(err):
			return err
		case err != nil && live:
			err = redraw(out.(*os.File), fmt.Sprintf("%s. THE CLUSTER DOES NOT ANSWER; trying again.\n\n%s", heading, &figures))
		case err != nil:
			output.Linef(cmd.ErrOrStderr(), "The cluster does not answer; trying again: %v", err)
			err = nil
		case command.WantsJSON(cmd):
			err = output.JSON(out, v)
		default:
			heading = "As of " + output.CellText(time.Now())
			figures.Reset()
			_ = output.Table(&figures, text) // A builder cannot fail.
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

// redraw puts text over the screen's content, cut to fit. Wide characters could still
// wrap, so wrapping is off, but only meanwhile: the process may end at any time.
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
