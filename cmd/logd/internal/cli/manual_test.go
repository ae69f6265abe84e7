package cli_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/logd/logd/internal/testkit"
)

func TestTheManualNamesOnlyCommandsFlagsAndTargetsThatExist(t *testing.T) {
	pages, err := filepath.Glob(testkit.Path("docs/*/*.md"))
	testkit.Check(t, err)
	read := func(path string) string {
		return strings.ReplaceAll(string(testkit.Must(os.ReadFile(path))), "\\\n", "")
	}
	var (
		code     = regexp.MustCompile("(?s)```sh\n.*?```|```.*?```|`[^`]+`")
		command  = regexp.MustCompile("(?m)(?:^|[`(]|bin/|[|;] |  )logd ([a-z][^`|;)\n]*)")
		target   = regexp.MustCompile("(?m)(?:^|`)make (?:-s )?([a-z-]+)")
		makefile = read(testkit.Path("Makefile"))
		found    = 0
	)
	for _, name := range []string{"README.md", "CONTRIBUTING.md", "CHANGELOG.md", "bench/README.md", "jepsen/README.md", "internal/cluster/DESIGN.md", "examples/orders/README.md"} {
		pages = append(pages, testkit.Path(name))
	}
	for _, page := range pages {
		for _, span := range code.FindAllString(read(page), -1) {
			if strings.HasPrefix(span, "```") && !strings.HasPrefix(span, "```sh") {
				continue
			}
			for _, m := range target.FindAllStringSubmatch(span, -1) {
				if !strings.Contains(makefile, "\n"+m[1]+":") {
					t.Errorf("%s: there is no target %s", page, m[1])
				}
			}
			for _, m := range command.FindAllStringSubmatch(span, -1) {
				found++
				line, _, _ := strings.Cut(m[1], " -- ")
				cmd, rest, err := newRoot().Find(strings.Fields(line))
				if err != nil || cmd.HasSubCommands() && len(rest) > 0 && rest[0] != strings.ToUpper(rest[0]) {
					t.Errorf("%s: there is no command logd %s", page, line)
					continue
				}
				for _, word := range rest {
					if name, ok := strings.CutPrefix(word, "--"); ok && cmd.Flag(strings.Split(name, "=")[0]) == nil {
						t.Errorf("%s: %s has no flag %s", page, cmd.CommandPath(), word)
					}
				}
			}
		}
	}
	if found < len(pages) {
		t.Errorf("found only %d commands", found)
	}
}
