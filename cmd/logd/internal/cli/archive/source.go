package archive

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/internal/archive/bucket"
	"github.com/logd/logd/internal/archive/restore"
)

// progressInterval paces the lines that stand in for a bar where there is no terminal, as under ssh.
const progressInterval = 10 * time.Second

// SourceFlags are those of a command that reads a bucket, and needs no cluster.
type SourceFlags struct{ keyFile, history string }

// Add gives cmd the flags. otherwise says what happens without --history.
func (f *SourceFlags) Add(cmd *cobra.Command, otherwise string) {
	cmd.Flags().StringVar(&f.keyFile, "archive-key-file", "", "the `file` with the key of an encrypted archive")
	command.ParsedVar(cmd, &f.history, "history", command.ParseText, "the `ID` of one of the archive's histories (default: "+otherwise+")")
	command.TypedOnly(cmd, "history")
}

// Read calls read with the archive at a URL, and shows its progress meanwhile.
func (f *SourceFlags) Read(cmd *cobra.Command, url string, read func(restore.Source) error) error {
	b, err := bucket.Open(url, bucket.Options{KeyFile: f.keyFile})
	if err != nil {
		return err
	}
	var bar output.Progress
	defer func() { bar.Close() }()
	stderr, shown, lastLine := cmd.ErrOrStderr(), "", time.Now()
	redraws := output.CanRedraw(stderr)
	return read(restore.Source{Bucket: b, History: f.history, Progress: func(stage string, done, total int64) {
		if total == 0 {
			return
		}
		if stage != shown {
			bar.Close()
			bar, shown = output.ByteProgress(stderr, stage, total), stage
		}
		if bar.Set(done, stage); !redraws && time.Since(lastLine) >= progressInterval {
			output.Linef(stderr, "%s: %s of %s", stage, output.Bytes(done), output.Bytes(total))
			lastLine = time.Now()
		}
	}})
}
