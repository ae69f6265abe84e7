package consume

import (
	"os"
	"strings"
	"testing"

	"github.com/logd/logd/internal/testkit"
)

// Another instance, or standard error, may write to the pipe while this one waits.
func TestAPipeIsNeverLeftInTheMiddleOfALine(t *testing.T) {
	r, w, err := os.Pipe()
	testkit.Check(t, err)
	defer func() { _, _ = r.Close(), w.Close() }()
	for _, page := range []string{"1\n", "1\n2\n3\n"} {
		done := make(chan error, 1)
		go func() { done <- newRecordWriter(w, nil).writeAndWait(t.Context(), []byte(page)) }()
		buffer := make([]byte, 100)
		for got := ""; got != page; {
			n, err := r.Read(buffer)
			if got += string(buffer[:n]); err != nil || !strings.HasSuffix(got, "\n") {
				t.Fatalf("read %q, %v", got, err)
			}
		}
		if err := <-done; err != nil {
			t.Fatal(err)
		}
	}
}
