package logd_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/logd/logd/internal/testkit"
)

// maxManualWords keeps docs/ short enough to read whole. Detail that only a maintainer
// needs belongs beside its code.
const maxManualWords = 22_000

// sourceFiles returns the paths in the repository that match pattern. It leaves out
// hidden folders, test data and installed packages.
func sourceFiles(t *testing.T, pattern string) []string {
	t.Helper()
	var names []string
	wanted := regexp.MustCompile(pattern)
	testkit.Check(t, fs.WalkDir(os.DirFS("."), ".", func(name string, d fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case d.IsDir() && (d.Name()[0] == '.' || d.Name() == "testdata" || d.Name() == "node_modules"):
			return fs.SkipDir
		case !d.IsDir() && wanted.MatchString(name):
			names = append(names, name)
		}
		return nil
	}))
	if len(names) == 0 {
		t.Fatalf("no file matches %s", pattern)
	}
	return names
}

func TestTheManualIsWithinItsWordLimit(t *testing.T) {
	words := 0
	for _, name := range sourceFiles(t, `^docs/.*\.(md|svg)$`) {
		words += len(strings.Fields(testkit.Read(name)))
	}
	if words > maxManualWords {
		t.Errorf("docs/ has %d words, and may have %d", words, maxManualWords)
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	readme := testkit.Read("README.md")
	for _, page := range sourceFiles(t, `^docs/.*\.md$|/DESIGN\.md$`) {
		if !strings.Contains(readme, "("+page+")") {
			t.Errorf("the README does not list %s", page)
		}
	}
}

func TestTheDocsQuoteOnlyGoCodeThatRuns(t *testing.T) {
	oneLine := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	var examples string
	for _, name := range sourceFiles(t, `(^|/)example\w*_test\.go$|^logdtest/\w+_test\.go$`) {
		examples += oneLine(testkit.Read(name))
	}
	quoted := 0
	for _, page := range sourceFiles(t, `^docs/.*\.md$|^README\.md$`) {
		for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(testkit.Read(page), -1) {
			quoted++
			if !strings.Contains(examples, oneLine(block[1])) {
				t.Errorf("%s quotes code that no example holds:\n%s", page, block[1])
			}
		}
	}
	if quoted == 0 {
		t.Error("found no Go code")
	}
}

// checkLink reports a link from one file to another that is missing, or that lacks the
// heading with the given anchor. The anchor may be empty.
func checkLink(t *testing.T, from, to, anchor string) {
	t.Helper()
	if _, err := os.Stat(to); err != nil {
		t.Errorf("%s has a broken link: %v", from, err)
		return
	}
	if anchor == "" {
		return
	}
	toAnchor := strings.NewReplacer(" ", "-", "`", "", ",", "", "'", "", ":", "")
	headings := regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(testkit.Read(to), -1)
	if !slices.ContainsFunc(headings, func(h []string) bool { return toAnchor.Replace(strings.ToLower(h[1])) == anchor }) {
		t.Errorf("%s links to a heading %q, which %s lacks", from, anchor, to)
	}
}

func TestEveryLinkInAPageResolves(t *testing.T) {
	codeBlock := regexp.MustCompile("(?s)```.*?```")
	relativeLink := regexp.MustCompile(`\]\(([^):#\s]*)(?:#([^)]*))?\)`)
	for _, page := range sourceFiles(t, `\.md$`) {
		for _, link := range relativeLink.FindAllStringSubmatch(codeBlock.ReplaceAllString(testkit.Read(page), ""), -1) {
			target := page
			if link[1] != "" {
				target = path.Join(path.Dir(page), link[1])
			}
			checkLink(t, page, target, link[2])
		}
	}
}

func TestEveryPageThatTheSourceNamesExists(t *testing.T) {
	page := regexp.MustCompile(`(docs/[\w/-]+\.md)(?:#([a-z-]+))?`)
	for _, name := range sourceFiles(t, `\.(go|js|html|ya?ml|service)$`) {
		for _, link := range page.FindAllStringSubmatch(testkit.Read(name), -1) {
			checkLink(t, name, link[1], link[2])
		}
	}
}

func TestNamesThatLinkToCodeAreDeclaredThere(t *testing.T) {
	for _, page := range sourceFiles(t, `\.md$`) {
		for _, link := range regexp.MustCompile("\\[`(\\w+)`\\]\\(([^)]+\\.go)\\)").FindAllStringSubmatch(testkit.Read(page), -1) {
			declaration := regexp.MustCompile(`(?m)^(func (\(.*?\) )?` + link[1] + `[(\[]|(type|var|const) ` + link[1] + ` |\t` + link[1] + ` +=)`)
			if !declaration.MatchString(testkit.Read(path.Join(path.Dir(page), link[2]))) {
				t.Errorf("%s says that %s declares %s", page, link[2], link[1])
			}
		}
	}
}

func TestTheArchitecturePageNamesEveryLayer(t *testing.T) {
	page := testkit.Read("docs/internals/architecture.md")
	for _, l := range layers {
		// A link to a folder also covers the layers within it.
		folder := l.folder
		for folder != "." && !strings.Contains(page, "](../../"+folder+")") {
			folder = path.Dir(folder)
		}
		if folder == "." && l.folder != "." {
			t.Errorf("the page does not link to %s", l.folder)
		}
	}
}
