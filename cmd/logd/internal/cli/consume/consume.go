// Package consume has the commands that run an instance of a consumer: "logd consume",
// which prints records or passes them to a program, and "logd route", which posts them.
package consume

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/rpc"
)

const (
	// groupWait is how long an idle poll stays open.
	groupWait = 30 * time.Second
	// groupRetryPause is the pause after a poll that the cluster could not serve.
	groupRetryPause = time.Second
	// maxRecordTime caps --timeout for a pipe, so that a full page's time is a valid MaxPollInterval.
	maxRecordTime = 12 * time.Hour
)

type consumeFlags struct {
	consumer client.ConsumerConfig
	queue    bool
	timeout  time.Duration
}

// Commands returns this package's top-level commands.
func Commands() []*cobra.Command { return []*cobra.Command{consumeCommand(), routeCommand()} }

func consumeCommand() *cobra.Command {
	var f consumeFlags
	cmd := &cobra.Command{
		Use:   "consume NAME --topic T [--queue] [-- COMMAND...]",
		Short: "Print records, or run a command for each, with checkpoints",
		Long: `Run an instance of a consumer. Start several to share the work. Every record is
delivered at least once. An instance waits out an outage, a pause or a halt.

Without a COMMAND it is group/NAME, and prints each record as a line of JSON. A page
of records is done once it is written and, in a pipe, read. If the reader exits first,
the instance exits with 1, and the page is delivered again.

With a COMMAND it is route/NAME, and runs that for each record, without a shell, in
order by partition and key. The command gets the record as JSON on standard input, and
these variables, unless they would hold a NUL:

  LOGD_RECORD_ID, the same on every delivery
  LOGD_RECORD_ATTEMPT, LOGD_RECORD_TOPIC, LOGD_RECORD_PARTITION,
  LOGD_RECORD_POSITION, LOGD_RECORD_KEY, LOGD_RECORD_TYPE
  LOGD_RECORD_KEY_BASE64, instead, for a key that is binary or empty

The command's exit status decides:

  0      done
  75     retry after --backoff, without limit
  other  a failed attempt, as is exceeding --timeout; the last line of
         standard error is the reason, and --max-attempts of them halt a route

With --queue it is queue/NAME: instances compete for single records, in no order,
and one that fails too often becomes a dead letter.

A new route or queue on a topic that holds records needs --start. If the command cannot
start, the instance exits with 1. If the consumer is deleted or gets a higher version,
a group's instance fails, and others idle.

On SIGTERM or Ctrl-C, records in flight get --drain-timeout to finish. Commands still
running then get SIGTERM, and SIGKILL 2s later, which counts as no attempt. Their
records are delivered again, as are those in flight at a crash or a second Ctrl-C.`,
		Example: `  logd consume audit --topic orders >> audit.ndjson
  logd consume mail --topic orders --start latest -- ./send-mail
  logd consume resize --topic uploads --queue --start earliest --concurrency 4 -- ./resize --width 200`,
		Annotations: command.PrintsJSON("a record per line, as always"),
		Args: func(cmd *cobra.Command, args []string) error {
			switch dash := cmd.ArgsLenAtDash(); {
			case dash < 0 && len(args) == 1, dash == 1 && len(args) > 1:
				return nil
			case dash == 1:
				return errors.New("no COMMAND follows --")
			}
			return errors.New("give one NAME, and put -- before a COMMAND")
		},
		PreRunE: func(_ *cobra.Command, args []string) error {
			if f.timeout == 0 || f.consumer.DrainTimeout == 0 {
				return exit.Usage(errors.New("--timeout and --drain-timeout must be above 0"))
			}
			if len(args) > 1 {
				if _, err := exec.LookPath(args[1]); err != nil {
					return exit.Usage(err)
				}
			}
			return nil
		},
		RunE: command.WithClient(f.consume),
	}
	addConsumerFlags(cmd, &f.consumer)
	flags := cmd.Flags()
	flags.BoolVar(&f.queue, "queue", false, "compete for single records, instead of owning partitions")
	flags.BoolVar(&f.consumer.OrderedByKey, "ordered-by-key", false, "with --queue, deliver one record of a key at a time, in order; this cannot change")
	command.DurationVar(cmd, &f.consumer.AckTimeout, "ack-timeout", 0, "with --queue, the `time` until a dead instance's records go to another (initially 30s)")
	f.consumer.Concurrency = 1
	command.ParsedVar(cmd, &f.consumer.Concurrency, "concurrency", command.ParsePositive[int], "the `number` of commands that run at once (default 1)")
	command.DurationVar(cmd, &f.timeout, "timeout", 5*time.Minute, "the `time` after which a command is stopped, as a failed attempt; a pipe's reader has that long for each record of a full page")
	command.DurationVar(cmd, &f.consumer.DrainTimeout, "drain-timeout", 10*time.Second, "the `time` that records in flight have to finish on a stop")
	command.AddClientFlags(cmd)
	return cmd
}

func (f *consumeFlags) consume(cmd *cobra.Command, c *command.Client, args []string) (*command.Result, error) {
	// Catch SIGPIPE, which would end the process before it has released its leases.
	pipe := make(chan os.Signal, 1)
	signal.Notify(pipe, syscall.SIGPIPE)
	defer signal.Stop(pipe)

	ctx, stop := context.WithCancelCause(cmd.Context())
	defer stop(nil)
	out := newRecordWriter(cmd.OutOrStdout(), stop)
	name, cfg, log := args[0], f.consumer, c.Conn.Logger()
	handle := func(ctx context.Context, m client.Message) error { return out.print(ctx, m) }
	if len(args) > 1 {
		handle = (&program{args: args[1:], timeout: f.timeout, stdout: out, stderr: cmd.ErrOrStderr(), stop: stop}).run
	}
	handler := client.OnRecord(func(handling context.Context, _ *client.Tx, m client.Message) error {
		err := handle(handling, m)
		if err != nil && ctx.Err() != nil { // The shutdown may have caused the failure, so it counts as no attempt.
			return client.RetryAfter(0, client.Transient(err))
		}
		return err
	})
	var err error
	switch {
	case f.queue:
		err = runConsumer(ctx, log, client.Work(c.Client, name, cfg, handler))
	case len(args) > 1:
		cfg.MaxPollInterval = f.timeout + time.Minute
		err = runConsumer(ctx, log, client.Route(c.Client, name, cfg, handler))
	default:
		if out.pipe != nil { // Allow for a slow reader: a page that outlasts the interval is redelivered for ever.
			cfg.MaxPollInterval = min(f.timeout, maxRecordTime) * validate.DefaultPageRecords
		}
		err = printGroup(ctx, c, name, cfg, out)
	}
	if cause := context.Cause(ctx); cause != nil && !errors.Is(cause, context.Cause(cmd.Context())) {
		return nil, errors.Join(cause, err)
	}
	return nil, err
}

// printGroup prints a page and then commits it, until ctx ends.
func printGroup(ctx context.Context, c *command.Client, name string, cfg client.ConsumerConfig, out *recordWriter) (err error) {
	group, err := c.Join(ctx, name, cfg, client.CommitManually)
	if err != nil {
		return err
	}
	log := c.Conn.Logger()
	defer func() {
		if err := group.Close(); err != nil {
			log.Warn("could not release the leases; other instances take over once they expire", "error", err)
		}
	}()
	defer logStateChanges(ctx, log, c.Consumer(api.Group, name))()
	draining, cancel := rpc.WithGracePeriod(ctx, cfg.DrainTimeout)
	defer cancel()

	for ctx.Err() == nil {
		page, err := group.Poll(ctx, groupWait)
		switch {
		case err != nil && ctx.Err() != nil:
			return nil
		case rpc.IsRetryable(err):
			log.Warn("could not poll; trying again", "error", err)
			rpc.Sleep(ctx, groupRetryPause)
			continue
		case err != nil:
			return err
		}
		if out.print(draining, page...) != nil {
			log.Warn("a page was not read in full, and will come again")
			return nil // If the output failed, ctx's cause is that error.
		}
		err = group.Commit(draining)
		for rpc.IsRetryable(err) && rpc.Sleep(draining, groupRetryPause) {
			log.Warn("could not commit; trying again", "error", err)
			err = group.Commit(draining)
		}
		if err != nil { // If this is worse than a lost lease, the next poll fails too.
			log.Warn("records that were printed may come again", "error", err)
		}
	}
	return nil
}
