package importer

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/logd/logd/api"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/cmd/logd/internal/input"
)

// appended is what --json prints, however the command ends.
type appended struct {
	Topic string `json:"topic"`
	// Records were stored by this run, from position First to Last.
	Records int64        `json:"records"`
	First   api.Position `json:"first,omitzero"`
	Last    api.Position `json:"last,omitzero"`
	// Skip is the value of --skip that goes on after them.
	Skip int64 `json:"skip"`
	// The rest is set if the command stopped short.
	Unsure string `json:"unsure,omitzero"`
	Line   int    `json:"line,omitzero"`
	Error  string `json:"error,omitzero"`
}

// report prints the result, and adds to a failure what is stored and how to go on.
func (a *appender) report(cfg Config, printResult PrintFunc, name string, failure error) error {
	result := a.appended
	if failure == nil {
		return printResult(result, func(w io.Writer) {
			fmt.Fprintf(w, "Appended %s to %s%s.\n", output.Count(a.Records, "record"), a.Topic, a.positions())
		})
	}
	result.Unsure, result.Error = a.unsure.String(), failure.Error()
	fault, _ := errors.AsType[*input.Fault](failure)
	if fault != nil {
		result.Line = fault.Line
	}
	unshown := printResult(result, func(io.Writer) {})
	if errors.Is(failure, errOtherRun) || errors.Is(failure, errSkipsUnstored) || a.behind() { // What to skip is not known.
		stored := fmt.Sprintf("This run stored %s%s.", output.Count(a.Records, "record"), a.positions())
		return errors.Join(fmt.Errorf("%s: %w\n%s", name, failure, stored), unshown)
	}
	return errors.Join(fmt.Errorf("%s: %w\n%s", name, failure, a.wayOn(cfg, fault)), unshown)
}

func (a *appender) wayOn(cfg Config, fault *input.Fault) string {
	var b strings.Builder
	switch skipped := a.Skip - a.Records; {
	case a.Records == 0:
		b.WriteString("No records were stored")
	case skipped > 0:
		fmt.Fprintf(&b, "Stored %s after the %d skipped%s", output.Count(a.Records, "record"), skipped, a.positions())
	default:
		fmt.Fprintf(&b, "Stored %s%s", output.Count(a.Records, "record"), a.positions())
	}
	if a.unsure.records > 0 {
		fmt.Fprintf(&b, " for certain. The next %d may be stored too, which the command below finds out", a.unsure.records)
	}
	b.WriteString(".")
	if a.Skip > 0 || a.unsure.records > 0 {
		b.WriteString(" To go on without storing any twice, ")
		if fault != nil {
			b.WriteString("settle that line and ")
		}
		if cfg.File == "-" {
			b.WriteString("give the same input from its start to:")
		} else {
			b.WriteString("run:")
		}
		fmt.Fprintf(&b, "\n  %s --skip %d", cfg.Command, a.Skip)
		if a.unsure.records > 0 {
			b.WriteString(" --unsure " + a.unsure.String())
		}
	}
	if fault != nil && fault.Empty {
		b.WriteString("\nTo store such records without that field, add --allow-empty.")
	}
	if fault != nil && fault.Skippable && a.unsure.records == 0 {
		fmt.Fprintf(&b, "\nTo leave that record out, give --skip %d.", a.Skip+1)
	}
	return b.String()
}

func (a *appended) positions() string {
	switch a.Records {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf(", at position %d", a.First)
	}
	return fmt.Sprintf(", at positions %d to %d", a.First, a.Last)
}
