package importer_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/cmd/logd/internal/cli"
	"github.com/logd/logd/cmd/logd/internal/cli/clitest"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/cmd/logd/internal/importer"
	"github.com/logd/logd/internal/testkit"
)

// appendNode is a node, and a client to see what `logd append` has stored there.
type appendNode struct {
	t    *testing.T
	addr string
	*client.Client
}

func newAppendNode(t *testing.T) appendNode {
	addr := clitest.Serve(t)
	c, err := client.Connect(client.Config{Addrs: []string{addr}})
	testkit.Check(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return appendNode{t, addr, c}
}

func (n appendNode) appendFrom(ctx context.Context, stdin io.Reader, args ...string) (string, error) {
	var stdout strings.Builder
	err := cli.Run(ctx, append([]string{"append", "--addr", n.addr}, args...), stdin, &stdout, io.Discard)
	return stdout.String(), err
}

func (n appendNode) append(stdin string, args ...string) (string, error) {
	return n.appendFrom(n.t.Context(), strings.NewReader(stdin), args...)
}

// resume runs the command that a failure has printed.
func (n appendNode) resume(failure error, stdin string, extra ...string) (string, error) {
	n.t.Helper()
	found := regexp.MustCompile(`\n  logd append (.*)`).FindStringSubmatch(fmt.Sprint(failure))
	if found == nil {
		n.t.Fatalf("no command in %v", failure)
	}
	return n.append(stdin, append(strings.Fields(found[1]), extra...)...)
}

func (n appendNode) records(topic string) (records []api.Record) {
	n.t.Helper()
	for r, err := range n.Read(n.t.Context(), client.Query{Topic: topic}) {
		testkit.Check(n.t, err)
		records = append(records, r)
	}
	return records
}

// wantNumbered checks that the topic holds numberedLines(0, total), once each and in
// order.
func (n appendNode) wantNumbered(topic string, total int) {
	n.t.Helper()
	var got strings.Builder
	records := n.records(topic)
	for _, r := range records {
		got.Write(append(slices.Clip(r.Value), '\n'))
	}
	if got.String() != numberedLines(0, total) {
		n.t.Errorf("want the %d records in order, got %d: %.200s", total, len(records), got.String())
	}
}

func numberedLines(from, to int) string {
	var b strings.Builder
	for i := from; i < to; i++ {
		fmt.Fprintf(&b, `{"n":%d}`+"\n", i)
	}
	return b.String()
}

func saveInput(t *testing.T, path, text string) string {
	testkit.Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestAppendStoresATableWithItsFields(t *testing.T) {
	n := newAppendNode(t)
	file := saveInput(t, filepath.Join(t.TempDir(), "orders.csv"),
		"Orders\r\n\r\nOrder ID;Kind;Placed\r\n007;bezahlt f\xfcr;03/04/2025 09:30\r\n8;neu;14/04/2025\r\n")
	args := []string{"orders", file, "--key", "order_id", "--type", "kind", "--event-time", "placed", "--time-zone", "Europe/Berlin", "--encoding", "windows-1252"}
	if _, err := n.append("", args...); exit.Status(err) != exit.StatusNotFound || !strings.Contains(err.Error(), "add --create") {
		t.Errorf("got %v", err)
	}
	const first = `{"key":"007","type":"bezahlt für","event_time":"2025-04-03T07:30:00Z","value":{"order_id":"007","kind":"bezahlt für","placed":"03/04/2025 09:30"}}` + "\n"
	if out, err := n.append("", append(args, "--create", "--dry-run")...); err != nil || !strings.HasPrefix(out, first) {
		t.Errorf("got %q, %v", out, err)
	}
	if topics, err := n.Topics(t.Context()); len(topics) != 0 || err != nil {
		t.Errorf("a dry run left %v, %v", topics, err)
	}
	if out, err := n.append("", append(args, "--create")...); err != nil || out != "Appended 2 records to orders, at positions 1 to 2.\n" {
		t.Errorf("got %q, %v", out, err)
	}
	if r := n.records("orders")[0]; r.Key != "007" || r.Type != "bezahlt für" || r.EventTime.Unix() != 1743665400 || !r.JSON || !strings.Contains(first, string(r.Value)) {
		t.Errorf("got %+v", r)
	}
	if out, err := n.append("{}", "orders", "-", "--create", "--json"); err != nil || out != `{"topic":"orders","records":1,"first":3,"last":3,"skip":1}`+"\n" {
		t.Errorf("got %q, %v", out, err)
	}

	testkit.Must(n.DeclareTopic(t.Context(), "table", api.TopicSettings{Kind: api.ReadModel}))
	for line, says := range map[string]string{
		"table": "--key", "orders.csv/": "not a name", "orders --date-order dym": "dmy", "orders --unsure 1-2-3-4-5": "copy it whole",
	} {
		if _, err := n.append("{}", strings.Fields(line)...); exit.Status(err) != exit.StatusUsage || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v", line, err)
		}
	}
}

func TestAppendGoesOnAfterABadLineWithoutDoubling(t *testing.T) {
	n := newAppendNode(t)
	const good, total = 2*importer.MaxBatchRecords + 1, 2*importer.MaxBatchRecords + 10
	file := saveInput(t, filepath.Join(t.TempDir(), "in"), "\n"+numberedLines(0, good)+"{\"n\":\n"+numberedLines(good+1, total-1)+"{}\n"+numberedLines(total-1, total))
	out, err := n.append("", "t", file, "--create", "--key", "n", "--json")
	if exit.Status(err) != exit.StatusFailed || !strings.Contains(err.Error(), file+": line 10003: ") || !strings.Contains(err.Error(), "Stored 10001 records, at positions 1 to 10001.") ||
		!strings.HasPrefix(out, `{"topic":"t","records":10001,"first":1,"last":10001,"skip":10001,"line":10003,"error":`) {
		t.Fatalf("got %s%v", out, err)
	}
	n.wantNumbered("t", good)

	saveInput(t, file, "\n"+numberedLines(0, total-1)+"{}\n"+numberedLines(total-1, total))
	_, err = n.resume(err, "")
	if err == nil || !strings.Contains(err.Error(), "Stored 8 records after the 10001 skipped") || !strings.Contains(err.Error(), "--allow-empty") ||
		!strings.Contains(err.Error(), "To leave that record out, give --skip 10010.") {
		t.Fatalf("got %v", err)
	}
	testkit.Must(n.resume(err, "", "--skip", "10010"))
	n.wantNumbered("t", total)
}

func TestAppendKeepsUpWithASlowPipeAndGoesOnAfterAnInterrupt(t *testing.T) {
	n := newAppendNode(t)
	testkit.Must(n.DeclareTopic(t.Context(), "t", api.TopicSettings{}))
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	stdin, pipe := io.Pipe()
	defer pipe.Close()
	failed := make(chan error)
	go func() {
		_, err := n.appendFrom(ctx, stdin, "t")
		failed <- err
	}()
	// Each line is written only once the one before it can be read.
	_, _ = io.WriteString(pipe, numberedLines(0, 1))
	for r, err := range n.Follow(ctx, client.Query{Topic: "t", Limit: 3}) {
		if err != nil {
			t.Fatal(err)
		} else if next := int(r.Position); next < 3 {
			_, _ = io.WriteString(pipe, numberedLines(next, next+1))
		}
	}
	interrupt()
	err := <-failed
	if exit.Status(err) != exit.StatusInterrupted || !strings.Contains(err.Error(), "Stored 3 records") || !strings.Contains(err.Error(), "give the same input from its start") {
		t.Fatalf("got %v", err)
	}
	testkit.Must(n.resume(err, numberedLines(0, 5)))
	n.wantNumbered("t", 5)
}

// cutPipe is a pipe whose writer is ended by the same interrupt as its reader.
type cutPipe struct{ interrupt func() }

func (p cutPipe) Read([]byte) (int, error) {
	p.interrupt()
	return 0, io.EOF
}

func TestAppendDoesNotStoreARowThatAnInterruptCutShort(t *testing.T) {
	n := newAppendNode(t)
	ctx, interrupt := context.WithCancel(t.Context())
	_, err := n.appendFrom(ctx, io.MultiReader(strings.NewReader("id,cents\n1,50"), cutPipe{interrupt}), "t", "--create")
	if err == nil || !strings.Contains(err.Error(), "No records were stored") || len(n.records("t")) != 0 {
		t.Errorf("got %v", err)
	}
}

// proxyFailingAfter returns the address of a proxy that forwards a number of large
// requests. It forwards the next one only if deliver is set, and calls lost instead of
// replying. After that it refuses everything as unauthenticated.
func (n appendNode) proxyFailingAfter(commits int, deliver bool, lost func(*http.Request)) string {
	target, _ := url.Parse(n.addr)
	proxy := httputil.NewSingleHostReverseProxy(target)
	var mu sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if r.ContentLength > 1000 {
			commits--
		}
		switch {
		case commits >= 0:
			proxy.ServeHTTP(w, r)
		case commits == -1:
			if deliver {
				proxy.ServeHTTP(httptest.NewRecorder(), r)
			}
			_, _ = io.Copy(io.Discard, r.Body)
			lost(r)
			panic(http.ErrAbortHandler)
		default:
			w.Header().Set("Content-Type", "application/problem+json")
			w.WriteHeader(http.StatusUnauthorized)
			_, _ = io.WriteString(w, `{"code":"unauthenticated","detail":"the token is revoked"}`)
		}
	}))
	n.t.Cleanup(server.Close)
	return server.URL
}

func TestAppendGoesOnAfterAnUnknownOutcomeWithoutDoublingOrLosing(t *testing.T) {
	n := newAppendNode(t)
	const total = 2*importer.MaxBatchRecords + 7
	file := saveInput(t, filepath.Join(t.TempDir(), "in"), numberedLines(0, total))
	for i, c := range []struct {
		stored                   int
		deliver, late, interrupt bool
	}{
		{stored: 1}, {stored: 1, deliver: true}, {stored: 1, late: true}, {stored: 1, deliver: true, late: true},
		{stored: 0, deliver: true, late: true}, {stored: 1, deliver: true, interrupt: true},
	} {
		topic := "t" + strconv.Itoa(i)
		ctx, interrupt := context.WithCancel(t.Context())
		addr := n.proxyFailingAfter(c.stored, c.deliver, func(r *http.Request) {
			if c.interrupt {
				interrupt()
				<-r.Context().Done()
			}
		})
		out, failure := appendNode{t: t, addr: addr}.appendFrom(ctx, nil, topic, file, "--create", "--json")
		interrupt()
		var result importer.Summary
		var unsure importer.UnsureCommit
		if exit.Status(failure) != exit.StatusUnknown || json.Unmarshal([]byte(out), &result) != nil || unsure.Set(result.Unsure) != nil || result.Skip != int64(c.stored*importer.MaxBatchRecords) ||
			!strings.Contains(failure.Error(), "The next 5000 may be stored too") || !strings.Contains(failure.Error(), "--unsure "+result.Unsure) {
			t.Fatalf("%+v: got %s%v", c, out, failure)
		}
		if c.late { // That makes another idempotency key, which is as good as a forgotten one.
			unsure.Backdate(int64(api.IdempotencyWindow / time.Second))
		}
		again := []string{topic, "--skip", fmt.Sprint(result.Skip), "--unsure", unsure.String()}
		if _, err := n.append(numberedLines(1, total), again...); err == nil || !strings.Contains(err.Error(), "not those that --unsure stands for") {
			t.Errorf("%+v, with another input: got %v", c, err)
		}
		if _, err := n.append(numberedLines(0, total), again...); err != nil {
			t.Errorf("%+v: %v", c, err)
		}
		n.wantNumbered(topic, total)
	}
}

func TestAppendStoresTheLargestRecordsInCommitsThatFit(t *testing.T) {
	n := newAppendNode(t)
	const total = api.MaxCommitBytes/api.MaxValueBytes + 1
	line := `{"a":"` + strings.Repeat("x", api.MaxValueBytes-len(`{"a":""}`)) + "\"}\n"
	file := saveInput(t, filepath.Join(t.TempDir(), "in"), strings.Repeat(line, total))
	if _, err := n.append("", "t", file, "--create"); err != nil || len(n.records("t")) != total {
		t.Errorf("got %v", err)
	}
}

func TestTheCommandThatGoesOnMeansTheSameToAShellAndShowsNoSecret(t *testing.T) {
	bash, err := exec.LookPath("bash")
	if err != nil {
		testkit.Missing(t, "bash")
	}
	n := newAppendNode(t)
	file := saveInput(t, filepath.Join(t.TempDir(), "it's $(mine).csv"), "1\t2\n3\n")
	_, failure := n.append("", "t", file, "--create", "--delimiter", "\t", "--columns", `"a,b",c d`, "--token", "hush")
	command := regexp.MustCompile(`\n  logd (.*)`).FindStringSubmatch(fmt.Sprint(failure))
	if command == nil {
		t.Fatalf("got %v", failure)
	}
	out, err := exec.Command(bash, "-c", `printf '%s|' `+command[1]).Output()
	want := "append|t|" + file + "|--create|--delimiter|\t|--columns|\"a,b\",c d|--addr|" + n.addr + "|--token|SECRET|--skip|1|"
	if got := strings.Split(string(out), "|"); err != nil || !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(strings.SplitSeq(want, "|"))) {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestAppendStoresPublicDataUnharmed(t *testing.T) {
	data := testkit.SharedData(t, "")
	quakes, err := os.ReadFile(filepath.Join(data, "earthquakes.ndjson"))
	testkit.Check(t, err)
	n := newAppendNode(t)
	lines := strings.Split(strings.TrimSpace(string(quakes)), "\n")
	pretty, _ := json.MarshalIndent(json.RawMessage("["+strings.Join(lines, ",")+"]"), "", "  ")
	for topic, text := range map[string]string{"lines": string(quakes), "array": string(pretty)} {
		testkit.Must(n.append(text, topic, "--create", "--key", "properties.net", "--type", "properties.type", "--event-time", "properties.time"))
		counts, records := map[string]int{}, n.records(topic)
		for i, r := range records {
			counts[r.Key]++
			counts[r.Type]++
			if string(r.Value) != lines[i] || !strings.Contains(lines[i], fmt.Sprintf(`"time":%d,`, r.EventTime.UnixMilli())) {
				t.Fatalf("%s: record %d is %+v", topic, i, r)
			}
		}
		if len(records) != 1707 || counts["ci"] != 386 || counts["se"] != 1 || counts["quarry blast"] != 13 {
			t.Errorf("%s: got %v", topic, counts)
		}
	}

	files, _ := filepath.Glob(filepath.Join(data, "json", "*.json"))
	var all strings.Builder
	for _, file := range files {
		text, _ := os.ReadFile(file)
		all.Write(append(text, '\n'))
	}
	_, err = n.append(all.String(), "json", "--create", "--format", "ndjson")
	records := n.records("json")
	if err != nil || len(records) != 111 {
		t.Fatalf("got %d records, %v", len(records), err)
	}
	for i, file := range files {
		text, _ := os.ReadFile(file)
		var want bytes.Buffer
		if err := json.Compact(&want, text); err != nil || want.String() != string(records[i].Value) {
			t.Errorf("%s is stored as %s", file, records[i].Value)
		}
	}
}

func TestTheGuideToImportingShowsARealSession(t *testing.T) {
	guide, err := os.ReadFile(testkit.Path("docs/guides/importing.md"))
	testkit.Check(t, err)
	t.Setenv("LOGD_ADDR", clitest.Serve(t))
	t.Chdir(t.TempDir())
	steps := strings.Split(regexp.MustCompile("(?s)```console\n(.*?)```").FindStringSubmatch(string(guide))[1], "$ ")[1:]
	for _, step := range steps {
		command, want, _ := strings.Cut(step, "\n")
		args := strings.Fields(command)
		if args[0] == "cat" {
			saveInput(t, args[1], want)
			continue
		}
		var screen strings.Builder
		if err := cli.Run(t.Context(), args[1:], nil, &screen, &screen); err != nil {
			exit.Report(&screen, err)
		}
		if screen.String() != want {
			t.Errorf("%s prints\n%s", command, screen.String())
		}
	}
}
