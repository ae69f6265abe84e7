package logd_test

import (
	"testing"
	"time"

	"github.com/logd/logd"
	"github.com/logd/logd/internal/testkit"
)

func TestBadArchiveSettingsAreRefused(t *testing.T) {
	t.Parallel()
	dir := "file://" + t.TempDir()
	for want, cfg := range map[string]logd.Config{
		"no URL":            {ArchiveKeep: time.Hour},
		"at least 1m":       {Archive: dir, ArchiveKeep: 30},
		"file:///DIRECTORY": {Archive: "archive"},
		"key file: no such": {Archive: dir, ArchiveKeyFile: "missing.key"},
	} {
		cfg.Dir = t.TempDir()
		_, err := logd.Open(t.Context(), cfg)
		testkit.WantText(t, err, want)
	}
}

func TestAnArchiveMayBeBesideTheDataDirectoryButNotInIt(t *testing.T) {
	t.Parallel()
	dir := t.TempDir() + "/data"
	for _, inside := range []string{"", "/", "/archive", "/../data/a/b"} {
		_, err := logd.Open(t.Context(), logd.Config{Dir: dir, Archive: "file://" + dir + inside})
		testkit.WantText(t, err, "inside the data directory")
	}
	node := testkit.Must(logd.Open(t.Context(), logd.Config{Dir: dir, Archive: "file://" + dir + "-archive"}))
	testkit.Check(t, node.Close())
}
