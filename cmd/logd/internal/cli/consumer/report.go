package consumer

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/internal/protocol/wire"
)

// maxRecordRunes is how much of a poison record is shown. "logd get" has the rest.
const maxRecordRunes = 1000

func listCommand() *cobra.Command {
	var watching bool
	var interval time.Duration
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the consumers and their lag",
		Long: `List the consumers, with a line for each topic that one reads.

PENDING counts the records left, and BEHIND is the age of the oldest. LAG counts
positions, which all topics share. OWNERS counts the instances that own a partition.`,
		Example: `  logd consumer list
  logd consumer list --watch`,
		Annotations: command.PrintsJSON("{consumers}"),
		RunE: command.WithClient(func(cmd *cobra.Command, c *command.Client, _ []string) (*command.Result, error) {
			fetch := func(ctx context.Context) (*command.Result, error) {
				reports, err := c.Consumers(ctx)
				return listResult(reports), err
			}
			if watching {
				return nil, watch(cmd, interval, fetch)
			}
			return fetch(cmd.Context())
		}),
	}
	cmd.Flags().BoolVarP(&watching, "watch", "w", false, "keep the list up to date, even through an outage, until interrupted")
	command.DurationVar(cmd, &interval, "interval", time.Second, "the `time` between the refreshes of --watch, each a line under --json")
	return cmd
}

func listResult(reports []api.Report) *command.Result {
	return command.NewResult(wire.ConsumerList{Consumers: reports}, func(w io.Writer) { writeConsumers(w, reports) })
}

func writeConsumers(w io.Writer, reports []api.Report) {
	output.Row(w, "CONSUMER", "STATE", "TOPIC", "PENDING", "BEHIND", "LAG", "OWNERS", "NOTE")
	for _, r := range reports {
		topics := r.Topics
		if len(topics) == 0 {
			topics = []api.TopicProgress{{}}
		}
		for _, t := range topics {
			var behind *time.Duration
			for _, p := range t.Partitions {
				if behind == nil || output.OrZero(p.Behind) > *behind {
					behind = p.Behind
				}
			}
			var owned any = Owners(t)
			if r.Type == api.Queue {
				owned = ""
			}
			output.Row(w, r.ConsumerKey, DescribeState(r), t.Topic, t.Pending, behind, t.Lag, owned, output.Truncate(summarizeProblems(r), output.MaxCellRunes))
		}
	}
}

// DescribeState returns a consumer's state with its reason, like "HALTED (poison)".
func DescribeState(r api.Report) string {
	switch {
	case r.Halt != nil && r.State == api.Paused:
		return fmt.Sprintf("%s, and %s (%s)", r.State, api.Halted, r.Halt.Reason)
	case r.Halt != nil:
		return fmt.Sprintf("%s (%s)", r.State, r.Halt.Reason)
	case r.Queue != nil && r.Queue.Stalled != "":
		return fmt.Sprintf("%s (%s)", r.State, r.Queue.Stalled)
	case r.PausedByRestore:
		return fmt.Sprintf("%s (restored)", r.State)
	}
	return string(r.State)
}

// summarizeProblems returns the NOTE column: what needs an operator's attention.
func summarizeProblems(r api.Report) string {
	var notes []string
	if onlySuperseded(r) {
		notes = append(notes, fmt.Sprintf("only superseded instances, of version %d", r.Superseded.Version))
	}
	if isRebuilding(r) {
		notes = append(notes, fmt.Sprintf("%d of %d rebuilt", r.Rebuild.Records-r.Rebuild.Remaining, r.Rebuild.Records))
		if r.Rebuild.Incomplete {
			notes = append(notes, "read models incomplete")
		}
	}
	if r.Queue != nil && r.Queue.DeadLetters > 0 {
		notes = append(notes, output.Count(r.Queue.DeadLetters, "dead letter"))
	}
	if skipped := r.Undelivered.Poison + r.Undelivered.Gap + r.Undelivered.Reset; skipped > 0 {
		notes = append(notes, fmt.Sprintf("%d undelivered", skipped))
	}
	if len(r.PassedOver) > 0 {
		notes = append(notes, "no handler for "+output.Count(len(r.PassedOver), "type"))
	}
	if r.Halt != nil && r.Halt.Error != "" {
		notes = append(notes, r.Halt.Error)
	} else if r.LastError != "" {
		notes = append(notes, r.LastError)
	}
	return strings.Join(notes, "; ")
}

// Pending counts the records that a consumer has yet to process.
func Pending(r api.Report) (records int64) {
	for _, t := range r.Topics {
		records += output.OrZero(t.Pending)
	}
	return records
}

// Owners counts the live instances that own a partition.
func Owners(topics ...api.TopicProgress) int {
	instances := map[string]bool{}
	for _, t := range topics {
		for _, p := range t.Partitions {
			if p.State == api.Owned {
				instances[p.Instance] = true
			}
		}
	}
	return len(instances)
}

func writeReport(w io.Writer, r api.Report) {
	s := r.Settings
	output.Row(w, "Consumer", r.ConsumerKey)
	output.Row(w, "State", DescribeState(r))
	output.Row(w, "Topics", s.Topics)
	if len(s.Types) > 0 {
		output.Row(w, "Types", s.Types)
	}
	if len(s.Tables) > 0 {
		output.Row(w, "Tables", s.Tables)
	}
	if r.ReadModels != nil {
		output.Row(w, "Read models", r.ReadModels)
	}
	if g := r.Kafka; g != nil {
		output.Row(w, "Group ID", g.ID)
		output.Row(w, "Members", fmt.Sprintf("%d (%s, generation %d)", g.Members, g.State, g.Generation))
	} else {
		output.Row(w, "Version", s.Version)
	}
	writeVersions(w, r)
	output.Row(w, "Pending", Pending(r))
	if q := r.Queue; q != nil {
		output.Row(w, "In flight", q.InFlight)
		output.Row(w, "Waiting", q.Waiting)
		output.Row(w, "Dead letters", q.DeadLetters)
		switch q.Stalled {
		case api.StallNoWorker:
			output.Row(w, "Stalled", "it has work, and no worker is asking for any")
		case api.StallMaxInFlight:
			output.Row(w, "Stalled", fmt.Sprintf("its workers hold all %d jobs that max_in_flight allows", s.MaxInFlight))
		}
	} else if r.Kafka == nil {
		output.Row(w, "Owners", fmt.Sprintf("%d (%s)", Owners(r.Topics...), s.Distribution))
	}
	for _, p := range r.PassedOver {
		output.Row(w, "Passed over", fmt.Sprintf("%s of type %q", output.Count(p.Records, "record"), p.Type))
	}
	if len(r.Consulted) > 0 {
		output.Row(w, "Also reads", r.Consulted)
	}
	if u := r.Undelivered; u != (api.Undelivered{}) {
		output.Row(w, "Undelivered", fmt.Sprintf("%d as poison, %d in gaps, %d by resets", u.Poison, u.Gap, u.Reset))
	}
	for _, m := range r.MissingHistory {
		output.Row(w, "Missing", fmt.Sprintf("%s partition %d, positions %d to %d", m.Topic, m.Partition, m.From, m.To))
	}
	if r.LastError != "" && r.Halt == nil {
		output.Row(w, "Last error", r.LastError)
	}
}

func writePartitions(w io.Writer, r api.Report) {
	output.Row(w)
	header := []any{"TOPIC", "PARTITION", "CHECKPOINT", "PENDING", "BEHIND", "LAG", "LEASE", "INSTANCE", "HOST", "EPOCH"}
	if r.Type == api.Queue {
		header = header[:6] // Its partitions have no owners.
	}
	output.Row(w, header...)
	for _, t := range r.Topics {
		for _, p := range t.Partitions {
			output.Row(w, []any{t.Topic, p.Partition, p.Checkpoint, p.Pending, p.Behind, p.Lag, p.State, p.Instance, p.Host, p.Epoch}[:len(header)]...)
		}
	}
}

// writeHalt writes why a consumer is halted, if it is, and the commands that resolve that.
func writeHalt(ctx context.Context, w io.Writer, c *command.Client, r api.Report) {
	if r.Halt == nil {
		return
	}
	output.Row(w)
	writeHaltCause(ctx, w, c, r.Halt)
	output.Row(w)
	suggest := func(purpose, verb string, flags ...string) {
		output.Row(w, purpose, strings.Join(append([]string{"logd", verb, r.String()}, flags...), " "))
	}
	if r.State == api.Paused {
		suggest("To end the pause", "consumer resume")
	}
	switch r.Halt.Reason {
	case api.HaltPoison:
		suggest("To try it again", "consumer resume")
		suggest("To skip it", "consumer resume-past-poison", fmt.Sprint("--position ", r.Halt.Position))
	case api.HaltGap:
		suggest("To go on without them", "consumer resume-past-gap")
	case api.HaltDeadLetters:
		suggest("To try them again", "queue redrive")
		suggest("To delete them", "queue purge")
	case api.HaltDiverged:
		suggest("To replay it", "consumer rebuild")
	case api.HaltNoCheckpoint:
		suggest("To start it", "consumer reset", "--to earliest")
	}
}

func writeHaltCause(ctx context.Context, w io.Writer, c *command.Client, h *api.Halt) {
	if h.Topic != "" {
		output.Row(w, "Halted at", fmt.Sprintf("%s partition %d, position %d", h.Topic, h.Partition, h.Position))
	}
	output.Row(w, "Error", h.Error)
	if h.Reason != api.HaltPoison {
		return
	}
	r, err := c.Record(ctx, h.Topic, h.Position)
	var line []byte
	if err == nil {
		line, err = output.AppendJSONLine(nil, r, true)
	}
	if err != nil {
		line = []byte("cannot be read: " + err.Error())
	}
	output.Row(w, "Record", output.Truncate(strings.TrimSpace(string(line)), maxRecordRunes))
}
