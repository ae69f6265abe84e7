package cli_test

import (
	"errors"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/logd/logd/cmd/logd/internal/cli"
	"github.com/logd/logd/cmd/logd/internal/cli/clitest"
)

func newRoot() *cobra.Command { return cli.NewRoot(nil, io.Discard, io.Discard) }

func allCommands(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, sub := range cmd.Commands() {
		all = append(all, allCommands(sub)...)
	}
	return all
}

var (
	invocation = regexp.MustCompile(`(?m)(?:^|\| *|^ +)logd ([^|<>#\n]*)`)
	shellWord  = regexp.MustCompile(`'[^']*'|"[^"]*"|\S+`)
)

// parseLine checks a command line as far as that can be done without running it.
func parseLine(line string) (*cobra.Command, error) {
	words := shellWord.FindAllString(line, -1)
	for i, word := range words {
		if word[0] == '\'' || word[0] == '"' {
			words[i] = word[1 : len(word)-1]
		}
	}
	cmd, rest, err := newRoot().Find(words)
	if err == nil {
		err = cmd.ParseFlags(rest)
	}
	if err == nil {
		err = errors.Join(cmd.ValidateArgs(cmd.Flags().Args()), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
	}
	return cmd, err
}

func TestEveryHelpTextHasExamplesThatParse(t *testing.T) {
	for _, cmd := range allCommands(newRoot()) {
		own := false
		for _, line := range invocation.FindAllStringSubmatch(strings.ReplaceAll(cmd.Example, "\\\n", " "), -1) {
			found, err := parseLine(line[1])
			if err != nil {
				t.Errorf("%s: logd %s: %v", cmd.CommandPath(), line[1], err)
			}
			own = own || strings.HasPrefix(found.CommandPath(), cmd.CommandPath())
		}
		if !own {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
	}
}

func TestHelpSaysWhatJSONPrintsAndConfirmationsReadNoVariable(t *testing.T) {
	for _, cmd := range allCommands(newRoot()) {
		// A route prints nothing, and has --json only among the connection flags.
		if cmd.Flag("json") != nil && !cmd.HasSubCommands() && cmd.Name() != "route" && !strings.Contains(cmd.Long, "With --json it prints") {
			t.Errorf("%s does not say what --json prints", cmd.CommandPath())
		}
		for _, name := range []string{"yes", "force", "dry-run"} {
			if f := cmd.Flag(name); f != nil && !readsNoVariable(f) {
				t.Errorf("--%s of %s reads a variable", name, cmd.CommandPath())
			}
		}
	}
}

func TestNamesAreCompletedFromTheServer(t *testing.T) {
	s := clitest.NewSession(t, "--name", "n1")
	s.OK("topic create other")
	s.Node.Do("PUT /v1/consumers/group/audit", `{"topics":["orders"]}`).OK()
	s.Node.Do("PUT /v1/consumers/queue/audit", `{"topics":["orders"]}`).OK()
	s.Node.Do("PUT /v1/consumers/route/mail", `{"topics":["orders"]}`).OK()
	t.Setenv("LOGD_ADDR", s.Addr)
	for line, want := range map[string]string{
		"read ":                  "orders other :4",
		"topic delete or":        "orders :4",
		"get orders ":            ":4",
		"consume c --topic ot":   "other :4",
		"consumer reset ":        "--to group/audit queue/audit route/mail mail :4",
		"queue purge ":           "audit :4",
		"cluster remove ":        "n1 :4",
		"topic create t --kind ": "events read-model :4",
		"backup ":                ":0",
		"read --addr " + clitest.UnusedAddr(t) + " o": ":4",
	} {
		out, err := clitest.Execute(t, append([]string{cobra.ShellCompNoDescRequestCmd}, strings.Split(line, " ")...)...)
		if got := strings.Join(strings.Fields(out), " "); got != want || err != nil {
			t.Errorf("%q: got %q, %v", line, got, err)
		}
	}
}
