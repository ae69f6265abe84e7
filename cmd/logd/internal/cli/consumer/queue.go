package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/internal/protocol/wire"
)

const (
	// maxPreviewLetters is how many dead letters a preview shows.
	maxPreviewLetters = 10
	// maxPositionsPerRequest is how many positions fit in a URL, with room to spare.
	maxPositionsPerRequest = 1000
)

func queueCommand() *cobra.Command {
	return command.ClientGroup("queue", `List, redrive and purge a queue's dead letters.

"logd consume --queue" runs a queue's worker, and "logd consumer" does the rest.`,
		deadLettersCommand(), redriveCommand(), purgeCommand())
}

func queueKey(arg string) api.ConsumerKey {
	return api.ConsumerKey{Type: api.Queue, Name: strings.TrimPrefix(arg, "queue/")}
}

func deadLettersCommand() *cobra.Command {
	var req wire.ListRequest
	cmd := &cobra.Command{
		Use:   "dead-letters QUEUE",
		Short: "List the records that failed too often",
		Example: `  logd queue dead-letters resize
  logd queue dead-letters resize --json | jq '.dead_letters[].record'`,
		Annotations: command.PrintsJSON("{dead_letters, more, total, as_of}"),
		RunE: command.WithClient(func(cmd *cobra.Command, c *command.Client, args []string) (*command.Result, error) {
			req.ConsumerKey = queueKey(args[0])
			list, err := wire.DeadLetters.Call(cmd.Context(), c.Conn, &req)
			if err != nil {
				return nil, err
			}
			result := command.NewResult(list, func(w io.Writer) { writeLetters(w, list.DeadLetters) })
			if list.More {
				result.Note = nextPageNote(list.DeadLetters[len(list.DeadLetters)-1].Record.Position)
			}
			return result, nil
		}),
	}
	addPageFlags(cmd, &req)
	return cmd
}

func writeLetters(w io.Writer, letters []wire.DeadLetter) {
	output.Row(w, "POSITION", "TOPIC", "KEY", "ATTEMPTS", "FAILED AT", "ERROR")
	for _, l := range letters {
		r := l.Record.Decode()
		output.Row(w, r.Position, r.Topic, output.Truncate(r.Key, output.MaxKeyRunes), l.Attempts, l.Time, output.Truncate(l.Error, output.MaxCellRunes))
	}
}

// selection is the dead letters that a redrive or a purge acts on. A dry run prints it as JSON.
type selection struct {
	Count int    `json:"count"`
	AsOf  uint64 `json:"as_of"`

	key api.ConsumerKey
	// positions is sorted, and nil to select every dead letter.
	positions []api.Position
	// sample holds the first few letters, for the preview.
	sample []wire.DeadLetter
	// asOfGiven is set if AsOf came from --as-of. Count may then include later letters.
	asOfGiven bool
}

// withSelection completes cmd, whose arguments are QUEUE [POSITION...]. It adds --as-of,
// and calls run with the dead letters that those select.
func withSelection(cmd *cobra.Command, run func(*cobra.Command, *command.Client, *selection) (*command.Result, error)) *cobra.Command {
	var s selection
	cmd.Flags().Uint64Var(&s.AsOf, "as-of", 0, "ignore the dead letters that came after the --dry-run or listing that printed this `number`")
	command.TypedOnly(cmd, "as-of")
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("as-of") && s.AsOf == 0 { // No listing prints 0, and it would select every dead letter.
			return exit.Usage(errors.New("--as-of is 0; give the number that --dry-run or a listing printed"))
		}
		for _, arg := range args[1:] {
			position, err := command.ParsePositive[api.Position](arg)
			if err != nil {
				return exit.Usage(fmt.Errorf("POSITION: %w", err))
			}
			s.positions = append(s.positions, position)
		}
		slices.Sort(s.positions)
		s.key, s.positions, s.asOfGiven = queueKey(args[0]), slices.Compact(s.positions), s.AsOf != 0
		return nil
	}
	cmd.RunE = command.WithClient(func(cmd *cobra.Command, c *command.Client, _ []string) (*command.Result, error) {
		if err := s.load(cmd.Context(), c); err != nil {
			return nil, err
		}
		return run(cmd, c, &s)
	})
	return cmd
}

// load sets Count, AsOf and the sample. It fails if one of the positions has no dead letter.
func (s *selection) load(ctx context.Context, c *command.Client) error {
	s.Count = len(s.positions)
	req := wire.ListRequest{ConsumerKey: s.key, Limit: maxPreviewLetters}
	for wanted := s.positions; ; req.Limit = 0 {
		if len(wanted) > 0 {
			req.After = wanted[0] - 1
		}
		list, err := wire.DeadLetters.Call(ctx, c.Conn, &req)
		if err != nil {
			return err
		}
		if s.AsOf = cmp.Or(s.AsOf, list.AsOf); s.positions == nil {
			s.Count, s.sample = list.Total, list.DeadLetters
			return nil
		}
		if len(list.DeadLetters) == 0 || list.DeadLetters[0].Record.Position != wanted[0] {
			return api.ErrRecordNotFound.Errorf("%s has no dead letter at position %d; nothing was changed", s.key, wanted[0])
		}
		for _, letter := range list.DeadLetters {
			if letter.Record.Position != wanted[0] {
				continue
			}
			if len(s.sample) < maxPreviewLetters {
				s.sample = append(s.sample, letter)
			}
			if wanted = wanted[1:]; len(wanted) == 0 {
				return nil
			}
		}
	}
}

// writePreview writes the sample and then effect, a format for the count and the queue.
func (s *selection) writePreview(w io.Writer, cmd *cobra.Command, effect string) {
	writeLetters(w, s.sample)
	if more := s.Count - len(s.sample); more > 0 {
		output.Linef(w, "(%d more)", more)
	}
	letters := output.Count(s.Count, "dead letter")
	if s.asOfGiven {
		letters = "at most " + letters
	}
	output.Linef(w, "\n"+effect, letters, s.key)
	if command.DryRun(cmd) && !s.asOfGiven {
		output.Linef(w, "To take just these, whatever comes meanwhile, add --as-of %d.", s.AsOf)
	}
}

// apply redrives or purges the selection, and returns how many dead letters that affected.
func (s *selection) apply(ctx context.Context, c *command.Client, op wire.Typed[wire.DeadLettersRequest, wire.Count]) (done int, _ error) {
	batches := [][]api.Position{nil}
	if s.positions != nil {
		batches = slices.Collect(slices.Chunk(s.positions, maxPositionsPerRequest))
	}
	for _, batch := range batches {
		n, err := op.Call(ctx, c.Conn, &wire.DeadLettersRequest{ConsumerKey: s.key, Positions: batch, AsOf: s.AsOf})
		if err != nil && done > 0 {
			return done, fmt.Errorf("after %d of %d dead letters: %w", done, s.Count, err)
		} else if err != nil {
			return 0, err
		}
		done += n.Count
	}
	return done, nil
}

func redriveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "redrive QUEUE [POSITION...]",
		Short: "Deliver dead letters again, by default all of them",
		Example: `  logd queue redrive resize
  logd queue redrive resize 17 42
  logd queue redrive resize --dry-run`,
		Annotations: command.PrintsJSON("{count}"),
	}
	cmd.Flags().Bool("dry-run", false, "only show what would happen")
	command.TypedOnly(cmd, "dry-run")
	return withSelection(cmd, func(cmd *cobra.Command, c *command.Client, s *selection) (*command.Result, error) {
		if command.DryRun(cmd) {
			return command.NewResult(s, func(w io.Writer) { s.writePreview(w, cmd, "This puts %s back in %s.") }), nil
		}
		n, err := s.apply(cmd.Context(), c, wire.Redrive)
		return command.Message(wire.Count{Count: n}, "Put %s back in %s.", output.Count(n, "dead letter"), s.key), err
	})
}

func purgeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "purge QUEUE [POSITION...]",
		Short: "Delete dead letters, by default all of them",
		Long: `Delete the dead letters at the positions, or all that there are when the command
begins. Records that are still to be delivered stay in the queue.`,
		Example: `  logd queue purge resize
  logd queue purge resize 17 42 --yes`,
		Annotations: command.PrintsJSON("{count}"),
	}
	command.AddConfirmFlags(cmd)
	return withSelection(cmd, func(cmd *cobra.Command, c *command.Client, s *selection) (*command.Result, error) {
		if len(s.sample) == 0 {
			return command.Message(wire.Count{}, "%s has no dead letters.", s.key), nil
		}
		if ok, err := command.Confirm(cmd, "Purge?", s, func(w io.Writer) { s.writePreview(w, cmd, "This deletes %s of %s for good.") }); !ok {
			return nil, err
		}
		n, err := s.apply(cmd.Context(), c, wire.PurgeDeadLetters)
		return command.Message(wire.Count{Count: n}, "Purged %s.", output.Count(n, "dead letter")), err
	})
}
