package command

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/logd/logd/cmd/logd/internal/cli/output"
)

// A Result is a command's output, in both of its forms.
type Result struct {
	// Value is printed under --json.
	Value any
	// Text writes the form for people. Its tab-separated columns are aligned.
	Text func(io.Writer)
	// Note, if set, goes to standard error afterwards.
	Note string
}

// NewResult returns a result without a note.
func NewResult(value any, text func(io.Writer)) *Result { return &Result{Value: value, Text: text} }

// Message returns a result whose form for people is one message.
func Message(value any, format string, args ...any) *Result {
	return NewResult(value, func(w io.Writer) { output.Linef(w, format, args...) })
}

// Print prints the result as --json chooses. A nil result prints nothing.
func (r *Result) Print(cmd *cobra.Command) (err error) {
	switch {
	case r == nil:
		return nil
	case WantsJSON(cmd):
		err = output.JSON(cmd.OutOrStdout(), r.Value)
	default:
		err = output.Table(cmd.OutOrStdout(), r.Text)
	}
	if r.Note != "" {
		output.Linef(cmd.ErrOrStderr(), "%s", r.Note)
	}
	return err
}

// AddJSONFlag gives --json to cmd and the commands under it.
func AddJSONFlag(cmd *cobra.Command) {
	cmd.PersistentFlags().Bool("json", false, "print one line of JSON, with the HTTP API's field names")
}

// WantsJSON reports whether --json is set.
func WantsJSON(cmd *cobra.Command) bool { return boolFlag(cmd, "json") }

// JSONAnnotation is the key of the annotation that [PrintsJSON] makes.
const JSONAnnotation = "json"

// PrintsJSON returns the annotation that tells a command's help what --json prints.
func PrintsJSON(shape string) map[string]string { return map[string]string{JSONAnnotation: shape} }
