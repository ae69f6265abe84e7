package browser

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/logd/logd"
	"github.com/logd/logd/internal/testkit"
)

func TestTheOverviewShowsWhatTheArchiveCanRestore(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "archive")
	testkit.Check(t, os.WriteFile(dir, nil, 0o600))
	n := start(t, logd.Config{Archive: "file://" + dir}, nil)
	n.CreateTopic("orders", "")
	n.orders(1, 3)
	p := open(t, n.URL, "")
	p.sees("main", "The archive cannot be updated", "not a directory", "Nothing can be restored yet")

	testkit.Check(t, os.Remove(dir))
	n.Do("POST /v1/archive/sync", "").OK()
	p.sees("main", "All is well", "position 3")
	p.inspect("archive")
}
