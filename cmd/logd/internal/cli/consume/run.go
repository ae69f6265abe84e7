package consume

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/consumer"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/internal/rpc"
)

// stateInterval is how often an instance checks whether its consumer is paused or halted.
const stateInterval = 2 * time.Second

// addConsumerFlags adds the flags of every command that runs a consumer.
func addConsumerFlags(cmd *cobra.Command, cfg *client.ConsumerConfig) {
	flags := cmd.Flags()
	flags.StringSliceVar(&cfg.Topics, "topic", nil, "the `topics` to read")
	flags.StringArrayVar(&cfg.Types, "type", nil, "take only records of this `type`; repeat it for more")
	command.ParsedVar(cmd, &cfg.Start, "start", command.ParseStart, "`where` a new consumer begins: "+command.StartForms)
	// As --version it would read LOGD_VERSION, which deployments use for other things.
	command.ParsedVar(cmd, &cfg.Version, "consumer-version", command.ParsePositive[int], "raise this `number` to change the consumer's topics or types (default 1)")
	command.ParsedVar(cmd, &cfg.MaxAttempts, "max-attempts", command.ParsePositive[int], "how many `times` a record may fail (initially 5)")
	command.DurationVar(cmd, &cfg.Backoff.Initial, "backoff", 0, "the `pause` before a record's second attempt, which then doubles (initially 1s)")
	command.DurationVar(cmd, &cfg.Backoff.Max, "max-backoff", 0, "the longest such `pause` (initially 1m)")
	flags.StringVar((*string)(&cfg.OnPoison), "on-poison", "", "the `policy` for a record that failed too often: halt (initially) or skip")
	flags.StringVar((*string)(&cfg.OnGap), "on-gap", "", "the `policy` for records that were removed unread: halt (initially) or skip")
	flags.StringVar((*string)(&cfg.Distribution), "distribution", "", "the `mode`: partitioned (initially), or single-owner for one order across partitions")
	_ = cmd.MarkFlagRequired("topic")
}

// runConsumer runs an instance of a route or a queue until ctx ends.
func runConsumer(ctx context.Context, log *slog.Logger, c *client.Consumer) error {
	defer logStateChanges(ctx, log, c)()
	err := client.Run(ctx, c)
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Code == api.ErrInvalid && refusal.Field == "start" {
		return exit.Usage(errors.New("--" + refusal.Detail))
	}
	return err
}

// logStateChanges logs each change of a consumer's state until stop is called, so that an
// idle instance explains itself.
func logStateChanges(ctx context.Context, log *slog.Logger, c *client.Consumer) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for logged := string(api.Running); ; {
			if r, err := c.Report(ctx); err == nil && consumer.DescribeState(r) != logged {
				logged = consumer.DescribeState(r)
				log.Info("the consumer is "+logged, "see", "logd consumer show "+r.String())
			}
			if !rpc.Sleep(ctx, stateInterval) {
				return
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}
