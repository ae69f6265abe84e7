// Command logd runs a node, and talks to a cluster.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/logd/logd/cmd/logd/internal/cli"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
)

// signalEcho is how long a second signal counts as the first again. Programs like
// timeout signal a process and then its group.
const signalEcho = 300 * time.Millisecond

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() { time.AfterFunc(signalEcho, stop) }) // A second signal ends the process at once.
	if err := cli.Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr); err != nil {
		os.Exit(exit.Report(os.Stderr, err))
	}
}
