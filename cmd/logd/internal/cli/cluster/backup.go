package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/internal/cluster/snapshot"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/sys/wholefile"
)

// backupIdleTimeout ends the download from a node that has frozen, so that a
// scheduled backup fails instead of hanging.
const backupIdleTimeout = 2 * time.Minute

func backupCommand() *cobra.Command {
	var local bool
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save a consistent snapshot of a running cluster",
		Long: `Save a consistent snapshot of records, consumers, queues and tokens, from any node.

FILE appears only once it is complete, synced and matches its checksum. With -, the
backup goes to standard output, and only the exit status says that it is complete.`,
		Example: `  logd backup monday.logd
  logd backup - | gzip > monday.logd.gz`,
		Annotations: command.PrintsJSON("{file, bytes}"),
		RunE: command.WithClient(func(cmd *cobra.Command, c *command.Client, args []string) (*command.Result, error) {
			req := new(wire.BackupRequest)
			if local {
				req.Consistency = api.Local
			}
			var size int64
			download := func(w io.Writer) (err error) {
				if size, err = downloadBackup(cmd, c.Conn, req, w); err == nil {
					noteColdRecords(cmd, c.Conn)
				}
				return err
			}
			if args[0] == "-" {
				if output.IsTerminal(cmd.OutOrStdout()) {
					return nil, exit.Usage(errors.New("a backup is not text; redirect standard output, or name a file"))
				}
				return nil, download(cmd.OutOrStdout())
			}
			if err := wholefile.Write(args[0], 0o600, download); err != nil {
				return nil, fmt.Errorf("no backup was saved: %w", err)
			}
			return command.Message(struct {
				File  string `json:"file"`
				Bytes int64  `json:"bytes"`
			}{args[0], size}, "Saved %s to %s.", output.Bytes(size), args[0]), nil
		}),
	}
	cmd.Flags().BoolVar(&local, "local", false, "take what the node holds, which needs no quorum, but may lack acknowledged writes")
	command.AddClientFlags(cmd)
	return cmd
}

// noteColdRecords says what a backup lacks, if the cluster tells promptly. A restore learns it from the file.
func noteColdRecords(cmd *cobra.Command, b wire.Backend) {
	ctx, cancel := context.WithTimeout(cmd.Context(), time.Second)
	defer cancel()
	list, err := wire.ListTopics.Call(ctx, b, &wire.Empty{})
	if err != nil {
		return
	}
	for _, t := range list.Topics {
		if t.Cold.Records > 0 {
			output.Linef(cmd.ErrOrStderr(), "This backup needs the archive %s, which alone holds %s of %s.", t.Cold.Archive, output.Count(t.Cold.Records, "record"), t.Name)
		}
	}
}

func downloadBackup(cmd *cobra.Command, b wire.Backend, req *wire.BackupRequest, w io.Writer) (int64, error) {
	ctx, cancel := context.WithCancelCause(cmd.Context())
	defer cancel(nil)
	idle := time.AfterFunc(backupIdleTimeout, func() { cancel(fmt.Errorf("nothing arrived for %v; try another node", backupIdleTimeout)) })
	defer idle.Stop()
	sink := &backupSink{cmd: cmd, w: w, idle: idle, fail: cancel}
	defer func() { sink.bar.Close() }()
	if err := wire.Backup.Download(ctx, b, req, sink); err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return 0, err
	}
	return sink.size, sink.check.Close()
}

// backupSink passes a download to w, while it verifies the checksum and shows progress.
type backupSink struct {
	cmd   *cobra.Command
	w     io.Writer
	bar   output.Progress
	idle  *time.Timer
	fail  func(error)
	check snapshot.Checker
	size  int64
}

func (s *backupSink) Announce(_ string, size int64) {
	s.bar = output.ByteProgress(s.cmd.ErrOrStderr(), "Saving", size)
}

func (s *backupSink) Write(p []byte) (int, error) {
	s.idle.Stop() // Time spent waiting for a slow pipe does not count against the node.
	defer s.idle.Reset(backupIdleTimeout)
	n, err := io.MultiWriter(&s.check, s.w, s.bar).Write(p)
	if s.size += int64(n); err != nil {
		s.fail(err) // Otherwise the download would report this as a failure of the node.
	}
	return n, err
}
