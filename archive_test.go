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
