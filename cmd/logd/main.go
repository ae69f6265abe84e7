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

// duplicateSignalWindow is how long after the first signal a second one is ignored.
// Programs like timeout signal a process and then its group, so one request arrives twice.
const duplicateSignalWindow = 300 * time.Millisecond

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// Once stop has run, another signal ends the process at once.
	context.AfterFunc(ctx, func() { time.AfterFunc(duplicateSignalWindow, stop) })
	if err := cli.Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr); err != nil {
		os.Exit(exit.Report(os.Stderr, err))
	}
}
