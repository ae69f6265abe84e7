package operations

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
	"github.com/logd/logd/internal/testkit/proctest"
)

func TestACursorFromBeyondARestoredBackupHasDiverged(t *testing.T) {
	c := startCluster(t, proctest.Config{Nodes: 1})
	n, file := c.Nodes[0], filepath.Join(t.TempDir(), "backup")
	a := plain.New(t, n.URL)
	appendNoise(t, c.Client, "t", 100, 10)
	at100 := a.Page("t", "").Cursor
	c.run(0, "Saved", "backup", file)
	appendNoise(t, c.Client, "t", 50, 10)
	at150 := a.Page("t", "").Cursor

	testkit.Check(t, n.Stop())
	run(t, 1, "already holds a node", "restore", file, "--data", n.Dir)
	testkit.Check(t, os.RemoveAll(n.Dir))
	run(t, 0, "paused", "restore", file, "--data", n.Dir)
	testkit.Check(t, n.Start())
	first := uint64(appendNoise(t, c.Client, "t", 100, 10)) - 99
	if first <= 150 {
		t.Errorf("position %d was given out again", first)
	}
	a = plain.New(t, n.URL)
	a.Insist("GET /v1/topics/t/records?cursor="+at150, "").Refused(410, "history_diverged")
	a.Insist("GET /v1/topics/t/records?after=150", "").Refused(410, "history_diverged")
	if page := a.Page("t", "cursor="+at100); len(page.Records) != 100 || page.Records[0].Position != first {
		t.Errorf("a cursor within the backup got %v", plain.Positions(page.Records))
	}
}

// restored returns a node on the restore of a backup.
func restored(t *testing.T, file string) *client.Client {
	dir := t.TempDir()
	run(t, 0, "cluster_id", "restore", file, "--data", dir, "--json")
	n := testkit.Must(logd.Open(t.Context(), logd.Config{Dir: dir}))
	t.Cleanup(func() { testkit.Check(t, n.Close()) })
	return n.Client()
}

func TestBackupsThroughEachNodeRestoreAlike(t *testing.T) {
	c := startCluster(t, proctest.Config{})
	a := plain.New(t, c.Nodes[0].URL)
	appendNoise(t, c.Client, "t", 10, 1000)
	a.Insist("PUT /v1/consumers/queue/q", `{"topics":["t"],"start":{"after":4}}`).OK()
	want := readAll(t, c.Client, "t")
	testkit.Must(c.DeclareTopic(t.Context(), "busy", api.TopicSettings{}))
	l := startLoad(t, c.Client, "busy", 10)

	for _, n := range c.Nodes {
		file, before := filepath.Join(t.TempDir(), "backup"), l.count.Load()
		run(t, 0, "Saved", "backup", file, "--addr", n.Addr)
		copied := restored(t, file)
		if got := readAll(t, copied, "t"); !reflect.DeepEqual(got, want) {
			t.Errorf("through %s: got %d records, which differ", n.Name, len(got))
		}
		if busy := readAll(t, copied, "busy"); int64(len(busy)) < before || busy[len(busy)-1].Position != api.Position(10+len(busy)) {
			t.Errorf("through %s: got %d records of the load, after %d were acknowledged", n.Name, len(busy), before)
		}
		if r := testkit.Must(copied.Consumer(api.Queue, "q").Report(t.Context())); r.State != api.Paused || *r.Topics[0].Pending != 6 {
			t.Errorf("through %s: the queue is %+v", n.Name, r)
		}
	}
	l.finish(c.Client, "busy")
}

func TestABackupThatIsCutShortIsRefusedAndChangesNothing(t *testing.T) {
	c := startCluster(t, proctest.Config{Nodes: 1})
	appendNoise(t, c.Client, "t", 100, 10_000)
	var whole bytes.Buffer
	testkit.Check(t, c.Backup(t.Context(), &whole))
	half := whole.Bytes()[:whole.Len()/2]
	altered := bytes.Clone(whole.Bytes())
	altered[len(half)] ^= 1

	dir := t.TempDir()
	file := filepath.Join(dir, "backup")
	for name, content := range map[string][]byte{"empty": nil, "half": half, "a byte short": whole.Bytes()[:whole.Len()-1], "altered": altered} {
		testkit.Check(t, os.WriteFile(file, content, 0o600))
		run(t, 1, "incomplete or damaged", "restore", file, "--data", filepath.Join(dir, "data"))
		if _, err := os.Stat(filepath.Join(dir, "data")); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("%s: a data directory was left: %v", name, err)
		}
	}

	// One proxy breaks off, and the other ends its reply as if it were whole.
	for length, status := range map[int]int{whole.Len(): 3, len(half): 1} {
		mux := http.NewServeMux()
		mux.Handle("/", httputil.NewSingleHostReverseProxy(testkit.Must(url.Parse(c.Nodes[0].URL))))
		mux.HandleFunc("/v1/backup", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/octet-stream")
			w.Header().Set("Content-Length", fmt.Sprint(length))
			_, _ = w.Write(half)
		})
		proxy := httptest.NewServer(mux)
		t.Cleanup(proxy.Close)
		testkit.Check(t, os.WriteFile(file, []byte("yesterday's"), 0o600))
		run(t, status, "no backup was saved", "backup", file, "--addr", proxy.URL)
		if left := testkit.Must(os.ReadDir(dir)); len(left) != 1 || readFile(file) != "yesterday's" {
			t.Errorf("the directory holds %v", left)
		}
	}
}
