package cli_test

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/logd/logd/cmd/logd/internal/cli"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/baseline"
)

// commandFacts lists what a script can rely on, of cmd and the commands under it.
func commandFacts(cmd *cobra.Command) (facts []string) {
	if cmd.Hidden {
		return nil
	}
	add := func(format string, args ...any) {
		facts = append(facts, cmd.CommandPath()+": "+fmt.Sprintf(format, args...))
	}
	add("command")
	for _, alias := range cmd.Aliases {
		add("alias %s", alias)
	}
	if words := strings.Fields(cmd.Use)[1:]; !cmd.HasSubCommands() {
		// Those in capitals are arguments, unless they follow a flag.
		for i, word := range words {
			if word[0] == '-' || strings.HasPrefix(word, "[-") {
				break
			} else if add("argument %d", i+1); word[0] != '[' {
				add("demands argument %d", i+1)
			}
		}
	}
	for _, flags := range []*pflag.FlagSet{cmd.LocalFlags(), cmd.InheritedFlags()} {
		flags.VisitAll(func(f *pflag.Flag) {
			if f.Hidden && f.Deprecated == "" {
				return
			}
			add("--%s %s, default %q", f.Name, f.Value.Type(), f.DefValue)
			if f.Shorthand != "" {
				add("-%s for --%s", f.Shorthand, f.Name)
			}
			if slices.Contains(f.Annotations[cobra.BashCompOneRequiredFlag], "true") {
				add("demands --%s", f.Name)
			}
		})
	}
	for _, verb := range cmd.Commands() {
		facts = append(facts, commandFacts(verb)...)
	}
	return facts
}

func TestTheCommandLineMatchesItsBaseline(t *testing.T) {
	baseline.Check(t, testkit.Path("e2e/contract/testdata/command-line.txt"), commandFacts(cli.NewRoot(nil, io.Discard, io.Discard)))
}

func TestABreakOfTheCommandLineIsCaught(t *testing.T) {
	before := commandFacts(cli.NewRoot(nil, io.Discard, io.Discard))
	for name, c := range map[string]struct {
		breaks bool
		change func(serve *cobra.Command)
	}{
		"a command goes":          {true, func(c *cobra.Command) { c.Parent().RemoveCommand(c) }},
		"a flag is renamed":       {true, func(c *cobra.Command) { c.Flag("data").Name = "dir" }},
		"a default changes":       {true, func(c *cobra.Command) { c.Flag("data").DefValue = "other" }},
		"a flag is demanded":      {true, func(c *cobra.Command) { _ = c.MarkFlagRequired("data") }},
		"an argument is demanded": {true, func(c *cobra.Command) { c.Use = "serve DIR" }},
		"an argument is allowed":  {false, func(c *cobra.Command) { c.Use = "serve [DIR]" }},
		"a flag comes":            {false, func(c *cobra.Command) { c.Flags().Bool("extra", false, "") }},
		"a command comes":         {false, func(c *cobra.Command) { c.Parent().AddCommand(&cobra.Command{Use: "extra FILE"}) }},
	} {
		root := cli.NewRoot(nil, io.Discard, io.Discard)
		serve, _, err := root.Find([]string{"serve"})
		testkit.Check(t, err)
		c.change(serve)
		if breaking, compatible := baseline.Compare(before, commandFacts(root)); (len(breaking) > 0) != c.breaks || len(breaking)+len(compatible) == 0 {
			t.Errorf("%s: got the breaks %q, and the compatible changes %q", name, breaking, compatible)
		}
	}
}
