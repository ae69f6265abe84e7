package cli

import (
	"cmp"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/logd/logd/cmd/logd/internal/cli/command"
)

// sourceCommit names the commit where the go command does not. "git archive" fills
// it in, and so does "make build", whatever GOFLAGS says and in a worktree too.
var sourceCommit = "$Format:%H$"

type version struct {
	// Version is the module's tag, or a pseudo-version from the commit's time and hash.
	Version string `json:"version"`
	// Commit is unset where only the version is known, as after "go install".
	Commit   string `json:"commit,omitzero"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func builtVersion() version {
	v := version{Version: "(devel)", Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		v.Version = cmp.Or(info.Main.Version, v.Version)
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				v.Commit = setting.Value
			}
		}
	}
	if !strings.HasPrefix(sourceCommit, "$") {
		v.Commit = sourceCommit
	}
	return v
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:         "version",
		Short:       "Print the version and its commit",
		Example:     "  logd version --json",
		Annotations: command.PrintsJSON("{version, commit, go, platform}"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			v := builtVersion()
			return command.Message(v, "%s", strings.TrimSpace(strings.Join([]string{"logd", v.Version, v.Go, v.Platform, v.Commit}, " "))).Print(cmd)
		},
	}
	command.AddJSONFlag(cmd)
	return cmd
}
