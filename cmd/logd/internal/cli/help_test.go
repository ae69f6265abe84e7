package cli_test

import (
	"errors"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/logd/logd/cmd/logd/internal/cli"
	"github.com/logd/logd/cmd/logd/internal/cli/clitest"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/internal/testkit"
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

func TestTheReferenceIsComplete(t *testing.T) {
	data, err := os.ReadFile(testkit.Path("docs/reference/cli.md"))
	if err != nil {
		t.Fatal(err)
	}
	page := string(data)
	_, environment, _ := strings.Cut(page, "## Environment")
	asks := map[string]bool{}
	for _, row := range regexp.MustCompile("(?m)^\\| `(logd[a-z -]*)[^|]*\\|[^|]*\\|([^|]*)\\|").FindAllStringSubmatch(page, -1) {
		asks[strings.TrimSpace(row[1])] = row[2] == " Yes "
	}
	var flags []string
	for _, cmd := range allCommands(newRoot()) {
		path := cmd.CommandPath()
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			flags = append(flags, f.Name)
			typed := f.Annotations[command.TypedOnlyAnnotation] != nil
			if typed && !strings.Contains(environment, "`--"+f.Name+"`") {
				t.Errorf("the page does not say that --%s of %s reads no variable", f.Name, path)
			}
			if !typed && slices.Contains([]string{"yes", "force", "dry-run"}, f.Name) {
				t.Errorf("--%s of %s reads a variable", f.Name, path)
			}
		})
		if cmd.HasSubCommands() != (path == "logd completion") || path == "logd help" || strings.HasPrefix(path, "logd completion ") {
			continue
		}
		if said, listed := asks[path]; !listed || said != (cmd.Flags().Lookup("yes") != nil) {
			t.Errorf("%s: listed is %v, and asks is %v", path, listed, said)
		}
		delete(asks, path)
	}
	for path := range asks {
		t.Errorf("the page lists %s, which does not exist", path)
	}
	for _, flag := range regexp.MustCompile(`[ \x60]--([a-z][a-z-]*)`).FindAllStringSubmatch(page, -1) {
		if flag[1] != "help" && !slices.Contains(flags, flag[1]) {
			t.Errorf("the page names --%s, which does not exist", flag[1])
		}
	}
	for _, line := range strings.Split(exit.Help, "\n")[1:] {
		status, meaning, _ := strings.Cut(strings.TrimSpace(line), " ")
		if !strings.Contains(strings.ToLower(page), "| "+status+" | "+strings.TrimSpace(meaning)) {
			t.Errorf("the page lacks exit status %s", line)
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
		"read --addr " + clitest.DeadAddr(t) + " o": ":4",
	} {
		out, err := clitest.Execute(t, append([]string{cobra.ShellCompNoDescRequestCmd}, strings.Split(line, " ")...)...)
		if got := strings.Join(strings.Fields(out), " "); got != want || err != nil {
			t.Errorf("%q: got %q, %v", line, got, err)
		}
	}
}
