package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/engine"
	"github.com/logd/logd/internal/link"
	"github.com/logd/logd/internal/replica"
	"github.com/logd/logd/internal/replica/snapshot"
	"github.com/logd/logd/internal/wholefile"
	"github.com/logd/logd/internal/wire"
)

// backupIdleTimeout ends the download from a node that has frozen, so that a
// scheduled backup fails where it would hang.
const backupIdleTimeout = 2 * time.Minute

func backupCommand() *cobra.Command {
	var local bool
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save one consistent cut of everything, while the cluster runs",
		Long: `Save one consistent cut of records, consumers, queues and tokens, from any node.

FILE appears only once it is whole, synced and true to its checksum. With -, the
backup goes to standard output, and only the exit status says that it is whole.`,
		Example: `  logd backup monday.logd
  logd backup - | gzip > monday.logd.gz`,
		Args: cobra.ExactArgs(1),
		RunE: withClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
			req := new(wire.BackupRequest)
			if local {
				req.Consistency = api.Local
			}
			var size int64
			download := func(w io.Writer) (err error) {
				size, err = downloadBackup(cmd, (*link.Conn)(c), req, w)
				return err
			}
			if args[0] == "-" {
				if isTerminal(cmd.OutOrStdout()) {
					return usageError{errors.New("a backup is not text; redirect standard output, or name a file")}
				}
				return download(cmd.OutOrStdout())
			}
			if err := wholefile.Write(args[0], 0o600, download); err != nil {
				return fmt.Errorf("no backup was saved: %w", err)
			}
			return show(cmd, struct {
				File  string `json:"file"`
				Bytes int64  `json:"bytes"`
			}{args[0], size}, func(w io.Writer) { row(w, fmt.Sprintf("Saved %s to %s.", formatBytes(size), args[0])) })
		}),
	}
	cmd.Flags().BoolVar(&local, "local", false, "take what the node holds, which needs no quorum, but may lack acknowledged writes")
	addClientFlags(cmd)
	return cmd
}

func downloadBackup(cmd *cobra.Command, b wire.Backend, req *wire.BackupRequest, w io.Writer) (int64, error) {
	ctx, cancel := context.WithCancelCause(cmd.Context())
	defer cancel(nil)
	idle := time.AfterFunc(backupIdleTimeout, func() { cancel(fmt.Errorf("nothing arrived for %v; try another node", backupIdleTimeout)) })
	defer idle.Stop()
	sink := &backupSink{cmd: cmd, w: w, idle: idle, fail: cancel}
	defer func() { sink.bar.close() }()
	if err := wire.Backup.Download(ctx, b, req, sink); err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return 0, err
	}
	return sink.size, sink.check.Close()
}

type backupSink struct {
	cmd   *cobra.Command
	w     io.Writer
	bar   progress
	idle  *time.Timer
	fail  func(error)
	check snapshot.Checker
	size  int64
}

func (s *backupSink) Announce(_ string, size int64) { s.bar = byteProgress(s.cmd, "Saving", size) }

func (s *backupSink) Write(p []byte) (int, error) {
	s.idle.Stop() // The time that a pipe's reader takes is not the node's.
	defer s.idle.Reset(backupIdleTimeout)
	n, err := io.MultiWriter(&s.check, s.w, s.bar).Write(p)
	if s.size += int64(n); err != nil {
		s.fail(err) // Or it would pass for the node's fault.
	}
	return n, err
}

func restoreCommand() *cobra.Command {
	var cfg replica.Config
	cmd := &cobra.Command{
		Use:   "restore FILE --data DIR",
		Short: "Make a new cluster from a backup",
		Long: `Make an empty data directory the only node of a new cluster, from a backup. With -,
read the backup from standard input. One that is short or damaged changes nothing.

This begins a new history, in which every consumer is paused. Start the node with
"logd serve", and let empty nodes join it.`,
		Example: "  logd restore monday.logd --data logd-data --name n1",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			in := cmd.InOrStdin()
			if args[0] != "-" {
				f, err := os.Open(args[0])
				if err != nil {
					return err
				}
				defer f.Close()
				in = f
			}
			bar := byteProgress(cmd, "Restoring", sizeOf(in))
			id, err := engine.Restore(cmd.Context(), io.TeeReader(in, bar), cfg)
			bar.close()
			if err != nil {
				return fmt.Errorf("nothing was restored: %w", err)
			}
			return showFounded(cmd, cfg.Dir, id)
		},
	}
	cmd.Flags().StringVar(&cfg.Dir, "data", "", "the new node's data `directory`, which must be empty or missing")
	cmd.Flags().StringVar(&cfg.RaftLog, "raft-log", "", "the `store` for the new node's Raft log: bolt or pebble (default: bolt)")
	cmd.Flags().StringVar(&cfg.Name, "name", "", "the new node's `name` (default: the one that it is first served with)")
	_ = cmd.MarkFlagRequired("data")
	addJSONFlag(cmd)
	return cmd
}

// showFounded reports a restore or a recovery.
func showFounded(cmd *cobra.Command, dir, id string) error {
	return show(cmd, struct {
		ClusterID string `json:"cluster_id"`
	}{id}, func(w io.Writer) {
		row(w, fmt.Sprintf("%s is now the only node of cluster %s. Every consumer is paused.", dir, id))
		row(w, "Start it with `logd serve`, let empty nodes join it, and resume the consumers.")
	})
}
