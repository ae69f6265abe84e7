package topic_test

import (
	"testing"

	"github.com/logd/logd/cmd/logd/internal/cli/clitest"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
)

func TestAKeyIsErasedOnlyWithConsent(t *testing.T) {
	t.Parallel()
	s := clitest.NewSession(t)
	s.OK("topic create people")
	s.Node.Append("people", `[{"key":"ada","value":1}, {"key":"bob","value":2}, {"key":"ada","value":3}, {"key_base64":"/w==","value":4}]`)
	s.OK("erase people ada --dry-run", "2 records")
	s.Expect(exit.StatusFailed, "erase people ada", "--yes")
	s.Expect(exit.StatusUsage, "erase people --yes", "KEY")
	s.Expect(exit.StatusNotFound, "erase nobody ada --yes", "nobody")
	clitest.WantRecords(t, s.OK("read people"), 1, 2, 3, 4)

	s.OK("erase people ada --yes --wait 5m", "2 records", "No member's files hold them")
	s.OK("erase people --key-base64 /w== --yes --json", `"records":1`, `"tombstone":6`)
	clitest.WantRecords(t, s.OK("read people"), 2, 5, 6)
}
