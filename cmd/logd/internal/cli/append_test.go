package cli

import (
	"testing"

	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/internal/testkit"
)

func TestTheResumeCommandKeepsAFlagThatOverridesItsVariable(t *testing.T) {
	t.Setenv("LOGD_KEEP_NAMES", "true")
	t.Setenv("LOGD_KEY", "id")
	cmd := appendCommand()
	testkit.Check(t, cmd.ParseFlags([]string{"--keep-names=false", "--create", "--skip=3"}))
	testkit.Check(t, command.ReadEnvironment(cmd.Flags()))
	if got, want := commandLine(cmd, []string{"t", "-in.csv"}), "append t ./-in.csv --keep-names=false --create"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
