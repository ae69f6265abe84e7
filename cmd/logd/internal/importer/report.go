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

// summary is what --json prints, whether the command succeeds or fails.
type summary struct {
	Topic string `json:"topic"`
	// Records were stored by this run, from position First to Last.
	Records int64        `json:"records"`
	First   api.Position `json:"first,omitzero"`
	Last    api.Position `json:"last,omitzero"`
	// Skip is the value of --skip that resumes after them.
	Skip int64 `json:"skip"`
	// The remaining fields are set only after a failure.
	Unsure string `json:"unsure,omitzero"`
	Line   int    `json:"line,omitzero"`
	Error  string `json:"error,omitzero"`
}

// report prints the summary. If failure is not nil, it returns it with an account of what
// is stored and how to resume.
func (a *appender) report(cfg Config, printResult PrintFunc, name string, failure error) error {
	result := a.summary
	if failure == nil {
		return printResult(result, func(w io.Writer) {
			fmt.Fprintf(w, "Appended %s to %s%s.\n", output.Count(a.Records, "record"), a.Topic, a.positions())
		})
	}
	result.Unsure, result.Error = a.unsure.String(), failure.Error()
	lineErr, _ := errors.AsType[*input.LineError](failure)
	if lineErr != nil {
		result.Line = lineErr.Line
	}
	printErr := printResult(result, func(io.Writer) {})
	if errors.Is(failure, errOtherRun) || errors.Is(failure, errSkipsUnstored) || a.inStoredPart() { // The right --skip is not known.
		stored := fmt.Sprintf("This run stored %s%s.", output.Count(a.Records, "record"), a.positions())
		return errors.Join(fmt.Errorf("%s: %w\n%s", name, failure, stored), printErr)
	}
	return errors.Join(fmt.Errorf("%s: %w\n%s", name, failure, a.resumeAdvice(cfg, lineErr)), printErr)
}

// resumeAdvice says what is stored, and gives the command that resumes the import.
func (a *appender) resumeAdvice(cfg Config, lineErr *input.LineError) string {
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
		if lineErr != nil {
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
	if lineErr != nil && lineErr.Empty {
		b.WriteString("\nTo store such records without that field, add --allow-empty.")
	}
	if lineErr != nil && lineErr.Skippable && a.unsure.records == 0 {
		fmt.Fprintf(&b, "\nTo leave that record out, give --skip %d.", a.Skip+1)
	}
	return b.String()
}

func (a *summary) positions() string {
	switch a.Records {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf(", at position %d", a.First)
	}
	return fmt.Sprintf(", at positions %d to %d", a.First, a.Last)
}
