package cli

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/logd/logd/cmd/logd/internal/cli/command"
)

type version struct {
	// Version is the module's tag, or a pseudo-version from the commit's time and hash.
	Version string `json:"version"`
	// Commit is set only if the binary was built in a Git checkout.
	Commit   string `json:"commit,omitzero"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:         "version",
		Short:       "Print the version",
		Example:     "  logd version --json",
		Annotations: command.PrintsJSON("{version, commit, go, platform}"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			v := version{Version: "(devel)", Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
			if info, ok := debug.ReadBuildInfo(); ok {
				v.Version = cmp.Or(info.Main.Version, v.Version)
				for _, setting := range info.Settings {
					if setting.Key == "vcs.revision" {
						v.Commit = setting.Value
					}
				}
			}
			return command.Message(v, "logd %s %s %s", v.Version, v.Go, v.Platform).Print(cmd)
		},
	}
	command.AddJSONFlag(cmd)
	return cmd
}
