package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/logd/logd/internal/wire/httpwire"
)

// addJSONFlag gives cmd, and the commands under it, the flag that show reads.
func addJSONFlag(cmd *cobra.Command) {
	cmd.PersistentFlags().Bool("json", false, "print JSON, as the HTTP API spells it")
}

// show prints v as one line of JSON under --json, and otherwise what text writes,
// with its tabs aligned.
func show(cmd *cobra.Command, v any, text func(io.Writer)) error {
	if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
		data, err := httpwire.Marshal(v)
		if err == nil {
			_, err = cmd.OutOrStdout().Write(append(data, '\n'))
		}
		return err
	}
	w := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	text(w)
	return w.Flush()
}

// row writes one line of a table. An empty cell shows as "-", and one that could
// move the cursor or break the table is quoted.
func row(w io.Writer, cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		switch text := fmt.Sprint(cell); {
		case text == "":
			texts[i] = "-"
		case !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }):
			texts[i] = strconv.Quote(text)
		default:
			texts[i] = text
		}
	}
	fmt.Fprintln(w, strings.Join(texts, "\t"))
}
