package archive_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/logd/logd/cmd/logd/internal/cli/clitest"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/internal/testkit"
)

func TestSyncAndStatusShowTheCauseAndThenTheRange(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "archive")
	testkit.Check(t, os.WriteFile(dir, nil, 0o600))
	s := clitest.NewSession(t, "--archive", "file://"+dir, "--archive-keep", "7d")
	testkit.Eventually(t, "the status gives the cause", func() bool {
		status, err := s.Client.ArchiveStatus(t.Context())
		return err == nil && status.Error != ""
	})
	s.OK("archive status", "Keep: 7d", "Base:", "not a directory")
	s.Expect(exit.StatusFailed, "archive sync --wait 10ms", "has not caught up", "not a directory")

	testkit.Check(t, os.Remove(dir))
	s.OK("archive sync", "Lag: 0s", "Range: position")
	s.OK("archive status --json", `"awaiting_base":false`, `"gaps":0`)
	metrics := string(s.Node.Do("GET /metrics", "").OK().Body)
	for _, want := range []string{"logd_archive_enabled 1", "logd_archive_awaiting_base 0", "logd_archive_gaps_total 0"} {
		if !strings.Contains(metrics, want+"\n") {
			t.Errorf("the metrics lack %s", want)
		}
	}
}

func TestWithoutAnArchiveStatusSaysSoAndSyncFails(t *testing.T) {
	t.Parallel()
	s := clitest.NewSession(t)
	s.OK("archive status", "Nothing is archived")
	s.Expect(exit.StatusFailed, "archive sync", "--archive")
}
