package client_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/logd/logd/internal/testkit"
)

func TestTheGuidesQuoteOnlyCodeThatRuns(t *testing.T) {
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	var examples string
	for _, file := range []string{"example_test.go", "example_consumer_test.go", "sqlsink/example_test.go", "webhook/example_test.go", "../logdtest/logdtest_test.go"} {
		examples += words(string(testkit.Must(os.ReadFile(file))))
	}
	for _, guide := range []string{"go-client", "projections", "queues", "sql", "testing", "webhooks"} {
		blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(string(testkit.Must(os.ReadFile("../docs/guides/"+guide+".md"))), -1)
		if len(blocks) == 0 {
			t.Errorf("%s has no code", guide)
		}
		for _, block := range blocks {
			if !strings.Contains(examples, words(block[1])) {
				t.Errorf("%s quotes code that no example holds:\n%s", guide, block[1])
			}
		}
	}
}
