package importer_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/cmd/logd/internal/cli"
	"github.com/logd/logd/cmd/logd/internal/importer"
	"github.com/logd/logd/internal/testkit"
)

// appendUntilCutOff runs an import that loses the cluster for good at one of its commits.
// The cluster cannot tell that from a killed process.
func (n appendNode) appendUntilCutOff(commits int, deliver bool, stdin string, args ...string) {
	n.t.Helper()
	lost := appendNode{t: n.t, addr: n.proxyFailingAfter(commits, deliver, func(*http.Request) {})}
	if _, err := lost.append(stdin, args...); err == nil {
		n.t.Fatal("the import was not cut off")
	}
}

func TestRunningAKilledImportAgainStoresEachRowOnce(t *testing.T) {
	n := newAppendNode(t)
	const total = 3*importer.MaxBatchRecords + 7
	text := numberedLines(0, total)
	file := saveInput(t, filepath.Join(t.TempDir(), "in"), text)
	for i, source := range []string{file, "-"} {
		for _, deliver := range []bool{false, true} {
			args := []string{fmt.Sprint("t", i, "-", deliver), source, "--create"}
			n.appendUntilCutOff(1, deliver, text, args...)
			n.appendUntilCutOff(0, deliver, text, args...)
			testkit.Must(n.append(text, args...))
			n.wantNumbered(args[0], total)
		}
	}

	// The only commit of a short file arrives, and its reply does not.
	short := saveInput(t, filepath.Join(t.TempDir(), "short"), numberedLines(0, 200))
	n.appendUntilCutOff(0, true, "", "short", short, "--create")
	if out, err := n.append("", "short", short); err != nil || out != "Appended 0 records to short.\n" {
		t.Errorf("got %q, %v", out, err)
	}
	n.wantNumbered("short", 200)
	if _, err := n.append("", "short", short); err != nil || len(n.records("short")) != 400 {
		t.Errorf("an import that had finished was not stored anew: %v", err)
	}
}

func TestAnImportGoesOnOnlyWithTheSameRows(t *testing.T) {
	n := newAppendNode(t)
	file := saveInput(t, filepath.Join(t.TempDir(), "in"), numberedLines(0, 5)+"{\n")
	stop := func(topic string) {
		t.Helper()
		saveInput(t, file, numberedLines(0, 5)+"{\n")
		if _, err := n.append("", topic, file, "--create"); err == nil {
			t.Fatal("the bad line was stored")
		}
	}
	stop("corrected")
	saveInput(t, file, numberedLines(0, 8))
	testkit.Must(n.append("", "corrected", file))
	n.wantNumbered("corrected", 8)

	stop("t")
	for _, other := range []string{numberedLines(0, 3), numberedLines(0, 3) + numberedLines(4, 9)} {
		saveInput(t, file, other)
		if _, err := n.append("", "t", file); err == nil || !strings.Contains(err.Error(), "give --skip 5 if") {
			t.Errorf("got %v", err)
		}
		n.wantNumbered("t", 5)
	}
	if _, err := n.append("", "t", file, "--again"); err != nil || len(n.records("t")) != 5+8 {
		t.Errorf("--again: got %v", err)
	}

	stop("deleted")
	testkit.Check(t, n.DeleteTopic(t.Context(), "deleted"))
	stop("deleted")
	n.wantNumbered("deleted", 5)
}

func TestAStreamThatBeginsLikeAnEarlierOneIsNoRepeat(t *testing.T) {
	n := newAppendNode(t)
	n.appendUntilCutOff(1, false, numberedLines(0, 3*importer.MaxBatchRecords), "t", "--create")
	for _, stream := range []string{numberedLines(0, 3), numberedLines(0, 1) + numberedLines(2, 2*importer.HeadRecords)} {
		before := len(n.records("t"))
		if _, err := n.append(stream, "t"); err != nil || len(n.records("t")) != before+strings.Count(stream, "\n") {
			t.Errorf("not every record was stored: %v", err)
		}
	}
}

// proxyWithHook returns the address of a proxy to the node, which calls hook before it
// forwards the large request with that number.
func (n appendNode) proxyWithHook(request int, hook func()) string {
	target, _ := url.Parse(n.addr)
	proxy := httputil.NewSingleHostReverseProxy(target)
	var mu sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		if r.ContentLength > 1000 {
			if request--; request == 0 {
				hook()
			}
		}
		mu.Unlock()
		proxy.ServeHTTP(w, r)
	}))
	n.t.Cleanup(server.Close)
	return server.URL
}

func TestTwoRunsOfAnImportStoreEachRowOnce(t *testing.T) {
	n := newAppendNode(t)
	const total = 2*importer.MaxBatchRecords + 7
	file := saveInput(t, filepath.Join(t.TempDir(), "in"), numberedLines(0, total))

	// A killed run's commit arrives after the next run has looked for it.
	late := n.proxyWithHook(1, func() { n.appendUntilCutOff(0, true, "", "late", file) })
	testkit.Must((appendNode{t: t, addr: late}).append("", "late", file, "--create"))
	n.wantNumbered("late", total)

	// A run that was thought dead goes on after another has finished.
	overtaken := n.proxyWithHook(2, func() {
		if err := cli.Run(t.Context(), []string{"append", "--addr", n.addr, "slow", file}, nil, io.Discard, io.Discard); err != nil {
			t.Error(err)
		}
	})
	if _, err := (appendNode{t: t, addr: overtaken}).append("", "slow", file, "--create"); !errors.Is(err, api.ErrConflict) || strings.Contains(err.Error(), "--skip") {
		t.Errorf("got %v", err)
	}
	n.wantNumbered("slow", total)
}

// After a restore, the command that a run printed skips more than the cluster holds.
func TestASkipBeyondWhatIsStoredIsRefused(t *testing.T) {
	n := newAppendNode(t)
	const total = 3 * importer.MaxBatchRecords
	file, skip := saveInput(t, filepath.Join(t.TempDir(), "in"), numberedLines(0, total)), fmt.Sprint(2*importer.MaxBatchRecords)
	n.appendUntilCutOff(1, false, "", "t", file, "--create")
	if _, err := n.append("", "t", file, "--skip", skip); !errors.Is(err, importer.ErrSkipsUnstored) || strings.Contains(err.Error(), "To go on") {
		t.Fatalf("got %v", err)
	}
	testkit.Must(n.append("", "t", file))
	n.wantNumbered("t", total)

	n.appendUntilCutOff(1, false, "", "meant", file, "--create")
	if _, err := n.append("", "meant", file, "--skip", skip, "--again"); err != nil || len(n.records("meant")) != 2*importer.MaxBatchRecords {
		t.Errorf("--again: got %v", err)
	}
}
