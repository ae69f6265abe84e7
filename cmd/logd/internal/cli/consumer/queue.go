package consumer

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

const (
	// shownLetters is how many dead letters a preview shows.
	shownLetters = 10
	// positionsBatch is how many positions fit in one request's URL, with room to spare.
	positionsBatch = 1000
)

func QueueCommand() *cobra.Command {
	cmd := command.ClientGroup("queue", "List, redrive and purge a queue's dead letters", deadLettersCommand(), redriveCommand(), purgeCommand())
	cmd.Long = cmd.Short + `.

"logd consume --queue" runs a queue's worker, and "logd consumer" does the rest.`
	return cmd
}

// withQueue reads the arguments QUEUE [POSITION...].
func withQueue(run func(*cobra.Command, *client.Client, api.ConsumerKey, []api.Position) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		var positions []api.Position
		for _, arg := range args[1:] {
			position, err := command.ParsePositive[api.Position](arg)
			if err != nil {
				return exit.Usage(fmt.Errorf("POSITION: %w", err))
			}
			positions = append(positions, position)
		}
		slices.Sort(positions)
		return command.WithClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			return run(cmd, c, api.ConsumerKey{Type: api.Queue, Name: strings.TrimPrefix(args[0], "queue/")}, slices.Compact(positions))
		})(cmd, args)
	}
}

func deadLettersCommand() *cobra.Command {
	var req wire.ListRequest
	cmd := &cobra.Command{
		Use:   "dead-letters QUEUE",
		Short: "List the records that failed too often",
		Example: `  logd queue dead-letters resize
  logd queue dead-letters resize --json | jq '.dead_letters[].record'`,
		Args: cobra.ExactArgs(1),
		RunE: withQueue(func(cmd *cobra.Command, c *client.Client, key api.ConsumerKey, _ []api.Position) error {
			req.ConsumerKey = key
			list, err := wire.DeadLetters.Call(cmd.Context(), (*rpc.Conn)(c), &req)
			if err != nil {
				return err
			}
			if list.More {
				defer sayMore(cmd, list.DeadLetters[len(list.DeadLetters)-1].Record.Position)
			}
			return command.Show(cmd, list, func(w io.Writer) { writeLetters(w, decodeLetters(list.DeadLetters)) })
		}),
	}
	addPageFlags(cmd, &req)
	return cmd
}

func decodeLetters(list []wire.DeadLetter) (letters []api.DeadLetter) {
	for _, l := range list {
		letters = append(letters, api.DeadLetter{Attempts: l.Attempts, Error: l.Error, Time: l.Time, Record: l.Record.Decode()})
	}
	return letters
}

func writeLetters(w io.Writer, letters []api.DeadLetter) {
	output.Row(w, "POSITION", "TOPIC", "KEY", "ATTEMPTS", "FAILED AT", "ERROR")
	for _, l := range letters {
		output.Row(w, l.Record.Position, l.Record.Topic, output.Truncate(l.Record.Key, output.MaxKeyRunes), l.Attempts, l.Time, output.Truncate(l.Error, output.MaxCellRunes))
	}
}

// letterPreview is what a redrive or a purge would act on.
type letterPreview struct {
	Count int    `json:"count"`
	AsOf  uint64 `json:"as_of"`

	key api.ConsumerKey
	// positions is nil for all.
	positions []api.Position
	first     []api.DeadLetter
	// earlier says that AsOf is from an earlier listing, so that Count may be too high.
	earlier bool
}

func addAsOfFlag(cmd *cobra.Command, asOf *uint64) {
	cmd.Flags().Uint64Var(asOf, "as-of", 0, "leave alone the dead letters that came after the --dry-run or listing that gave this `number`")
	command.TypedOnly(cmd, "as-of")
}

// previewLetters fails if one of the positions, which are sorted, has no dead letter.
func previewLetters(ctx context.Context, c *client.Client, key api.ConsumerKey, positions []api.Position, asOf uint64) (*letterPreview, error) {
	p := &letterPreview{key: key, positions: positions, Count: len(positions), AsOf: asOf, earlier: asOf != 0}
	req := wire.ListRequest{ConsumerKey: key, Limit: shownLetters}
	for wanted := positions; ; req.Limit = 0 {
		if len(wanted) > 0 {
			req.After = wanted[0] - 1
		}
		list, err := wire.DeadLetters.Call(ctx, (*rpc.Conn)(c), &req)
		if err != nil {
			return nil, err
		}
		if p.AsOf = cmp.Or(p.AsOf, list.AsOf); positions == nil {
			p.Count, p.first = list.Total, decodeLetters(list.DeadLetters)
			return p, nil
		}
		if len(list.DeadLetters) == 0 || list.DeadLetters[0].Record.Position != wanted[0] {
			return nil, api.ErrRecordNotFound.Errorf("%s has no dead letter at position %d; nothing was changed", key, wanted[0])
		}
		for _, letter := range decodeLetters(list.DeadLetters) {
			if letter.Record.Position != wanted[0] {
				continue
			}
			if len(p.first) < shownLetters {
				p.first = append(p.first, letter)
			}
			if wanted = wanted[1:]; len(wanted) == 0 {
				return p, nil
			}
		}
	}
}

// write shows the letters, and then effect, which has a place for their count and the queue.
func (p *letterPreview) write(w io.Writer, cmd *cobra.Command, effect string) {
	writeLetters(w, p.first)
	if more := p.Count - len(p.first); more > 0 {
		output.Linef(w, "(%d more)", more)
	}
	letters := output.Count(p.Count, "dead letter")
	if p.earlier {
		letters = "at most " + letters
	}
	output.Linef(w, "\n"+effect, letters, p.key)
	if command.DryRun(cmd) && !p.earlier {
		output.Linef(w, "To take just these, whatever comes meanwhile, add --as-of %d.", p.AsOf)
	}
}

// apply redrives or purges what was previewed, and returns how many letters that was.
func (p *letterPreview) apply(ctx context.Context, c *client.Client, op wire.Typed[wire.DeadLettersRequest, wire.Count]) (done int, _ error) {
	batches := [][]api.Position{nil}
	if p.positions != nil {
		batches = slices.Collect(slices.Chunk(p.positions, positionsBatch))
	}
	for _, some := range batches {
		n, err := op.Call(ctx, (*rpc.Conn)(c), &wire.DeadLettersRequest{ConsumerKey: p.key, Positions: some, AsOf: p.AsOf})
		if err != nil && done > 0 {
			return done, fmt.Errorf("after %d of %d dead letters: %w", done, p.Count, err)
		} else if err != nil {
			return 0, err
		}
		done += n.Count
	}
	return done, nil
}

func redriveCommand() *cobra.Command {
	var asOf uint64
	cmd := &cobra.Command{
		Use:   "redrive QUEUE [POSITION...]",
		Short: "Deliver dead letters again: those at the positions, or all",
		Example: `  logd queue redrive resize
  logd queue redrive resize 17 42
  logd queue redrive resize --dry-run`,
		Args: cobra.MinimumNArgs(1),
		RunE: withQueue(func(cmd *cobra.Command, c *client.Client, key api.ConsumerKey, positions []api.Position) error {
			p, err := previewLetters(cmd.Context(), c, key, positions, asOf)
			if err != nil {
				return err
			}
			if command.DryRun(cmd) {
				return command.Show(cmd, p, func(w io.Writer) { p.write(w, cmd, "This puts %s back in %s.") })
			}
			n, err := p.apply(cmd.Context(), c, wire.Redrive)
			if err != nil {
				return err
			}
			return command.Show(cmd, wire.Count{Count: n}, func(w io.Writer) { output.Linef(w, "Put %s back in %s.", output.Count(n, "dead letter"), key) })
		}),
	}
	cmd.Flags().Bool("dry-run", false, "only show what would happen")
	command.TypedOnly(cmd, "dry-run")
	addAsOfFlag(cmd, &asOf)
	return cmd
}

func purgeCommand() *cobra.Command {
	var asOf uint64
	cmd := &cobra.Command{
		Use:   "purge QUEUE [POSITION...]",
		Short: "Delete dead letters: those at the positions, or all",
		Long: `Delete the dead letters at the positions, or all that there are when the command
begins. Records that are still to be delivered stay in the queue.`,
		Example: `  logd queue purge resize
  logd queue purge resize 17 42 --yes`,
		Args: cobra.MinimumNArgs(1),
		RunE: withQueue(func(cmd *cobra.Command, c *client.Client, key api.ConsumerKey, positions []api.Position) error {
			p, err := previewLetters(cmd.Context(), c, key, positions, asOf)
			if err != nil {
				return err
			}
			if len(p.first) == 0 {
				return command.Show(cmd, wire.Count{}, func(w io.Writer) { output.Linef(w, "%s has no dead letters.", key) })
			}
			if ok, err := command.Confirm(cmd, "Purge?", p, func(w io.Writer) { p.write(w, cmd, "This deletes %s of %s for good.") }); !ok {
				return err
			}
			n, err := p.apply(cmd.Context(), c, wire.PurgeDeadLetters)
			if err != nil {
				return err
			}
			return command.Show(cmd, wire.Count{Count: n}, func(w io.Writer) { output.Linef(w, "Purged %s.", output.Count(n, "dead letter")) })
		}),
	}
	command.AddConfirmFlags(cmd)
	addAsOfFlag(cmd, &asOf)
	return cmd
}
