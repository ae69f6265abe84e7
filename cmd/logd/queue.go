package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/link"
	"github.com/logd/logd/internal/wire"
)

const (
	// previewLetters is how many dead letters a purge shows.
	previewLetters = 10
	// purgeBatch is how many positions fit in one request's URL, with room to spare.
	purgeBatch = 1000
)

func queueCommand() *cobra.Command {
	cmd := clientNoun("queue", "List, redrive and purge a queue's dead letters", deadLettersCommand(), redriveCommand(), purgeCommand())
	cmd.Long = cmd.Short + `.

"logd consume --queue" runs a queue's worker, and "logd consumer" does the rest.`
	return cmd
}

// withQueue reads the arguments QUEUE [POSITION...].
func withQueue(run func(*cobra.Command, *client.Client, api.ConsumerKey, []api.Position) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		var positions []api.Position
		for _, arg := range args[1:] {
			position, err := parsePositive[api.Position](arg)
			if err != nil {
				return usageError{fmt.Errorf("POSITION: %w", err)}
			}
			positions = append(positions, position)
		}
		slices.Sort(positions)
		return withClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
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
			list, err := wire.DeadLetters.Call(cmd.Context(), (*link.Conn)(c), &req)
			if err != nil {
				return err
			}
			if list.More {
				defer sayMore(cmd, list.DeadLetters[len(list.DeadLetters)-1].Record.Position)
			}
			var letters []api.DeadLetter
			for _, l := range list.DeadLetters {
				letters = append(letters, api.DeadLetter{Attempts: l.Attempts, Error: l.Error, Time: l.Time, Record: l.Record.Decode()})
			}
			return show(cmd, list, func(w io.Writer) { writeLetters(w, letters) })
		}),
	}
	addPageFlags(cmd, &req)
	return cmd
}

func writeLetters(w io.Writer, letters []api.DeadLetter) {
	row(w, "POSITION", "TOPIC", "KEY", "ATTEMPTS", "FAILED AT", "ERROR")
	for _, l := range letters {
		row(w, l.Record.Position, l.Record.Topic, clip(l.Record.Key, maxKeyRunes), l.Attempts, l.Time, clip(l.Error, maxCellRunes))
	}
}

func redriveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "redrive QUEUE [POSITION...]",
		Short: "Deliver dead letters again: those at the positions, or all",
		Example: `  logd queue redrive resize
  logd queue redrive resize 17 42`,
		Args: cobra.MinimumNArgs(1),
		RunE: withQueue(func(cmd *cobra.Command, c *client.Client, key api.ConsumerKey, positions []api.Position) error {
			queue := c.Consumer(key.Type, key.Name)
			if len(positions) > 0 {
				if _, _, err := findLetters(cmd.Context(), queue, positions); err != nil {
					return err
				}
			}
			n, err := queue.Redrive(cmd.Context(), positions...)
			if err != nil {
				return err
			}
			return show(cmd, wire.Count{Count: n}, func(w io.Writer) { say(w, "Put %s back in %s.", count(n, "dead letter"), key) })
		}),
	}
}

func purgeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "purge QUEUE [POSITION...]",
		Short: "Delete dead letters: those at the positions, or all",
		Long: `Delete the dead letters at the positions, or all that there are when the command
begins. Records that are still to be delivered stay in the queue.`,
		Example: `  logd queue purge resize
  logd queue purge resize 17 42 --yes`,
		Args: cobra.MinimumNArgs(1),
		RunE: withQueue(func(cmd *cobra.Command, c *client.Client, key api.ConsumerKey, wanted []api.Position) error {
			queue := c.Consumer(key.Type, key.Name)
			positions, first, err := findLetters(cmd.Context(), queue, wanted)
			if err != nil {
				return err
			}
			if len(positions) == 0 {
				return show(cmd, wire.Count{}, func(w io.Writer) { say(w, "%s has no dead letters.", key) })
			}
			if ok, err := approve(cmd, "Purge?", wire.Count{Count: len(positions)}, func(w io.Writer) {
				writeLetters(w, first)
				if more := len(positions) - len(first); more > 0 {
					say(w, "(%d more)", more)
				}
				say(w, "\nThis deletes %s of %s for good.", count(len(positions), "dead letter"), key)
			}); !ok {
				return err
			}
			// By position, so that a letter which came after the preview stays.
			purged := 0
			for some := range slices.Chunk(positions, purgeBatch) {
				n, err := queue.PurgeDeadLetters(cmd.Context(), some...)
				if purged += n; err != nil {
					return fmt.Errorf("after %d of %d dead letters: %w", purged, len(positions), err)
				}
			}
			return show(cmd, wire.Count{Count: purged}, func(w io.Writer) { say(w, "Purged %s.", count(purged, "dead letter")) })
		}),
	}
	addApprovalFlags(cmd)
	return cmd
}

// findLetters returns the positions of the wanted dead letters, or of all, and the
// first few letters. It fails if one is missing. Wanted is sorted.
func findLetters(ctx context.Context, queue *client.Consumer, wanted []api.Position) (positions []api.Position, first []api.DeadLetter, err error) {
	for letter, err := range queue.DeadLetters(ctx) {
		if err != nil {
			return nil, nil, err
		}
		if _, found := slices.BinarySearch(wanted, letter.Record.Position); found || len(wanted) == 0 {
			if positions = append(positions, letter.Record.Position); len(first) < previewLetters {
				first = append(first, letter)
			}
		}
	}
	for i, position := range wanted {
		if i >= len(positions) || positions[i] != position {
			return nil, nil, api.ErrRecordNotFound.Errorf("%s has no dead letter at position %d; nothing was changed", queue.Key(), position)
		}
	}
	return positions, first, nil
}
