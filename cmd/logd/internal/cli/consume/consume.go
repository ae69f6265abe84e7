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
	// maxRecordTime keeps a page's time within the longest that a consumer's settings allow.
	maxRecordTime = 12 * time.Hour
)

type consumeFlags struct {
	consumer client.ConsumerConfig
	queue    bool
	timeout  time.Duration
}

func Command() *cobra.Command {
	var f consumeFlags
	cmd := &cobra.Command{
		Use:   "consume NAME --topic T [--queue] [-- COMMAND...]",
		Short: "Print records, or run a command for each, and go on where the last run stopped",
		Long: `Run an instance of a consumer until SIGTERM or an interrupt. It then finishes what it
has in hand, and hands over. Run it several times to share the work. Every record is
delivered at least once: after a crash, some may come again.

Without a COMMAND it is group/NAME, and prints each record as one line of JSON. A
page of records is done once it is written or, in a pipe, once the reader has come
to its end. A reader that exits earlier leaves the page to be delivered again.

With a COMMAND it is route/NAME, and runs that once for each record, in order within
a partition and for each key. The record is one line of JSON on its standard input,
and LOGD_RECORD_ID is the same on every delivery. Its exit status settles the record:

  0      done
  75     try again, for as long as it takes
  other  a failed attempt; after --max-attempts the consumer halts

With --queue it is queue/NAME: instances compete for single records, in no order,
and one that fails too often becomes a dead letter.

A new route or queue on a topic that holds records needs --start.`,
		Example: `  logd consume audit --topic orders >> audit.ndjson
  logd consume mail --topic orders --start latest -- ./send-mail
  logd consume resize --topic uploads --queue --start earliest --concurrency 4 -- ./resize --width 200`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch dash := cmd.ArgsLenAtDash(); {
			case dash < 0 && len(args) == 1, dash == 1 && len(args) > 1:
				return nil
			case dash == 1:
				return errors.New("no COMMAND follows --")
			}
			return errors.New("give one NAME, and put -- before a COMMAND")
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if f.timeout == 0 || f.consumer.DrainTimeout == 0 {
				return exit.Usage(errors.New("--timeout and --drain-timeout must be above 0"))
			}
			if len(args) > 1 {
				if _, err := exec.LookPath(args[1]); err != nil {
					return exit.Usage(err)
				}
			}
			return command.WithClient(f.consume)(cmd, args)
		},
	}
	addConsumerFlags(cmd, &f.consumer)
	flags := cmd.Flags()
	flags.BoolVar(&f.queue, "queue", false, "compete for single records, in place of owning partitions")
	flags.BoolVar(&f.consumer.OrderedByKey, "ordered-by-key", false, "with --queue, have one record of a key out at a time, in order; this cannot change")
	command.DurationVar(cmd, &f.consumer.AckTimeout, "ack-timeout", 0, "with --queue, the `time` until a dead instance's records go to another (at first: 30s)")
	f.consumer.Concurrency = 1
	command.ParsedVar(cmd, &f.consumer.Concurrency, "concurrency", command.ParsePositive[int], "how `many` commands run at once (default 1)")
	command.DurationVar(cmd, &f.timeout, "timeout", 5*time.Minute, "the `time` after which a command is ended, as a failed attempt; a pipe's reader has that long for each record of a full page")
	command.DurationVar(cmd, &f.consumer.DrainTimeout, "drain-timeout", 10*time.Second, "the `time` that records in hand have to finish on a stop")
	command.AddClientFlags(cmd)
	return cmd
}

func (f *consumeFlags) consume(cmd *cobra.Command, c *client.Client, args []string) error {
	// A closed pipe would otherwise end the process before it has handed over.
	pipe := make(chan os.Signal, 1)
	signal.Notify(pipe, syscall.SIGPIPE)
	defer signal.Stop(pipe)

	ctx, stop := context.WithCancelCause(cmd.Context())
	defer stop(nil)
	out := newOutlet(cmd.OutOrStdout(), stop)
	name, cfg, log := args[0], f.consumer, (*rpc.Conn)(c).Logger()
	handle := func(ctx context.Context, m client.Message) error { return out.print(ctx, m) }
	if len(args) > 1 {
		handle = (&recordCommand{args: args[1:], timeout: f.timeout, stdout: out, stderr: cmd.ErrOrStderr(), stop: stop}).run
	}
	handler := client.OnRecord(func(handling context.Context, _ *client.Tx, m client.Message) error {
		err := handle(handling, m)
		if err != nil && ctx.Err() != nil { // What stops this instance may be what failed the record.
			return client.RetryAfter(0, client.Transient(err))
		}
		return err
	})
	var err error
	switch {
	case f.queue:
		err = runConsumer(ctx, log, client.Work(c, name, cfg, handler))
	case len(args) > 1:
		cfg.MaxPollInterval = f.timeout + time.Minute
		err = runConsumer(ctx, log, client.Route(c, name, cfg, handler))
	default:
		if out.pipe != nil { // A page takes as long as its reader does, and one that took too long would come for ever.
			cfg.MaxPollInterval = min(f.timeout, maxRecordTime) * validate.DefaultPageRecords
		}
		err = printGroup(ctx, c, name, cfg, out)
	}
	if cause := context.Cause(ctx); cause != nil && !errors.Is(cause, context.Cause(cmd.Context())) {
		return errors.Join(cause, err)
	}
	return err
}

// printGroup prints a page and then commits it, until ctx ends.
func printGroup(ctx context.Context, c *client.Client, name string, cfg client.ConsumerConfig, out *outlet) (err error) {
	group, err := c.Join(ctx, name, cfg, client.CommitManually)
	if err != nil {
		return err
	}
	log := (*rpc.Conn)(c).Logger()
	defer func() {
		if err := group.Close(); err != nil {
			log.Warn("could not hand over; the others take over once the leases expire", "error", err)
		}
	}()
	defer tellState(ctx, log, c.Consumer(api.Group, name))()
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
			return nil // If the output failed, that has stopped ctx with its cause.
		}
		err = group.Commit(draining)
		for rpc.IsRetryable(err) && rpc.Sleep(draining, groupRetryPause) {
			log.Warn("could not commit; trying again", "error", err)
			err = group.Commit(draining)
		}
		if err != nil { // The next poll says if it is more than a lost lease.
			log.Warn("records that were printed may come again", "error", err)
		}
	}
	return nil
}
