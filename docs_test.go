package logd_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func readText(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestTheReadmeQuotesTheExample(t *testing.T) {
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	block := regexp.MustCompile("(?s)```go\n(.*?)```").FindStringSubmatch(readText(t, "README.md"))
	if block == nil || !strings.Contains(words(readText(t, "example_test.go")), words(block[1])) {
		t.Errorf("the README's Go code is not in example_test.go: %q", block)
	}
}

func TestEveryLinkLeadsSomewhereAndTheReadmeListsEveryPage(t *testing.T) {
	pages, err := filepath.Glob("docs/*/*.md")
	if err != nil || len(pages) == 0 {
		t.Fatalf("found %d pages: %v", len(pages), err)
	}
	anchor := strings.NewReplacer(" ", "-", "`", "", ",", "", "'", "", ":", "")
	for _, page := range append(pages, "README.md", "CONTRIBUTING.md") {
		if page != "README.md" && !strings.Contains(readText(t, "README.md"), "("+filepath.ToSlash(page)+")") {
			t.Errorf("the README does not list %s", page)
		}
		for _, link := range regexp.MustCompile(`\]\(([^):#\s]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(regexp.MustCompile("(?s)```.*?```").ReplaceAllString(readText(t, page), ""), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s: %v", page, link[1], err)
			} else if link[2] != "" && !strings.Contains(anchor.Replace(strings.ToLower(readText(t, target))), "#-"+link[2]+"\n") {
				t.Errorf("%s links to a heading %q, which %s lacks", page, link[2], target)
			}
		}
	}
}

func TestNamesThatLinkToCodeAreDeclaredThere(t *testing.T) {
	for _, page := range []string{"docs/internals/architecture.md", "CONTRIBUTING.md"} {
		links := regexp.MustCompile("\\[`(\\w+)`\\]\\(([^)]+\\.go)\\)").FindAllStringSubmatch(readText(t, page), -1)
		if len(links) == 0 {
			t.Errorf("%s names no code", page)
		}
		for _, link := range links {
			declaration := regexp.MustCompile(`(?m)^(func (\(.*?\) )?` + link[1] + `[(\[]|(type|var|const) ` + link[1] + ` |\t` + link[1] + ` +=)`)
			if !declaration.MatchString(readText(t, filepath.Join(filepath.Dir(page), link[2]))) {
				t.Errorf("%s says that %s declares %s", page, link[2], link[1])
			}
		}
	}
}
