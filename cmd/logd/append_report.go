package main

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/logd/logd/api"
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
func (a *appender) report(cmd *cobra.Command, args []string, name string, failure error) error {
	result := a.appended
	if failure == nil {
		return show(cmd, result, func(w io.Writer) {
			fmt.Fprintf(w, "Appended %s to %s%s.\n", count(a.Records, "record"), a.Topic, a.positions())
		})
	}
	result.Unsure, result.Error = a.unsure.String(), failure.Error()
	fault, _ := errors.AsType[*input.Fault](failure)
	if fault != nil {
		result.Line = fault.Line
	}
	unshown := show(cmd, result, func(io.Writer) {})
	if errors.Is(failure, errOtherRun) || errors.Is(failure, errSkipsUnstored) || a.behind() { // What to skip is not known.
		stored := fmt.Sprintf("This run stored %s%s.", count(a.Records, "record"), a.positions())
		return errors.Join(fmt.Errorf("%s: %w\n%s", name, failure, stored), unshown)
	}
	return errors.Join(fmt.Errorf("%s: %w\n%s", name, failure, a.wayOn(cmd, args, fault)), unshown)
}

func (a *appender) wayOn(cmd *cobra.Command, args []string, fault *input.Fault) string {
	var b strings.Builder
	switch skipped := a.Skip - a.Records; {
	case a.Records == 0:
		b.WriteString("No records were stored")
	case skipped > 0:
		fmt.Fprintf(&b, "Stored %s after the %d skipped%s", count(a.Records, "record"), skipped, a.positions())
	default:
		fmt.Fprintf(&b, "Stored %s%s", count(a.Records, "record"), a.positions())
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
		if len(args) == 1 || args[1] == "-" {
			b.WriteString("give the same input from its start to:")
		} else {
			b.WriteString("run:")
		}
		b.WriteString("\n  " + a.resumeCommand(cmd, args))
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

// resumeCommand is this command again, for a POSIX shell, from where it stopped.
func (a *appender) resumeCommand(cmd *cobra.Command, args []string) string {
	words := []string{cmd.CommandPath()}
	for _, arg := range args {
		if arg != "-" && strings.HasPrefix(arg, "-") {
			arg = "./" + arg
		}
		words = append(words, quoteForShell(arg))
	}
	cmd.Flags().Visit(func(f *pflag.Flag) {
		value := f.Value.String()
		if _, list := f.Value.(pflag.SliceValue); list {
			value = value[1 : len(value)-1] // It is CSV in brackets.
		}
		switch {
		case slices.Contains([]string{"skip", "again", "unsure"}, f.Name), fromVariable(cmd, f.Name):
		case f.Name == "token":
			words = append(words, "--token SECRET")
		case f.Value.Type() != "bool":
			words = append(words, "--"+f.Name, quoteForShell(value))
		case value == "true":
			words = append(words, "--"+f.Name)
		}
	})
	words = append(words, "--skip", strconv.FormatInt(a.Skip, 10))
	if a.unsure.records > 0 {
		words = append(words, "--unsure", a.unsure.String())
	}
	return strings.Join(words, " ")
}

var plainWord = regexp.MustCompile(`^[\w.,:/+@-]+$`)

func quoteForShell(text string) string {
	switch {
	case plainWord.MatchString(text):
		return text
	case strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) || r == '\ufffd' }):
		var b strings.Builder
		for _, c := range []byte(text) {
			fmt.Fprintf(&b, `\%03o`, c)
		}
		return "$'" + b.String() + "'"
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
