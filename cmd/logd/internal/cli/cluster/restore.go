package cluster

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/cmd/logd/internal/cli/archive"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/internal/archive/restore"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/server/engine"
)

func restoreCommand() *cobra.Command {
	var opts restore.Options
	var source archive.SourceFlags
	cmd := &cobra.Command{
		Use:   "restore FILE --data DIR",
		Short: "Make a new cluster from a backup or an archive",
		Long: `Make an empty data directory the only node of a new cluster. FILE is a backup, - for
one on standard input, or the URL of an archive. After a failure nothing is changed.

An archive is restored to its end, or to the last whole commit up to --until,
--until-time or --until-index. Keys that were erased later stay erased. "logd archive
list" shows what can be restored, and "logd archive deletions" the index before a deletion.

This begins a new history, in which every consumer is paused, and every token
suspended until "logd token confirm". Start the node with "logd serve", and let
empty nodes join it.`,
		Example: `  logd restore monday.logd --data logd-data --name n1
  logd restore s3://backups/logd --data logd-data --until-time 10m`,
		Annotations: command.PrintsJSON("{cluster_id, overdue_schedules, cold}; from an archive also {history, index, position, time, erased_keys, erased_elsewhere, avoided, hash}"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !strings.Contains(args[0], "://") {
				if opts.Target != (restore.Target{}) || opts.Hash || cmd.Flags().Changed("history") {
					return exit.Usage(errors.New("a backup is restored whole; --until, --until-time, --until-index, --history and --hash need an archive's URL, like file:///DIRECTORY"))
				}
				return restoreBackup(cmd, args[0], opts.Node)
			}
			var done *restore.Result
			err := source.Read(cmd, args[0], func(source restore.Source) (err error) {
				done, err = restore.Run(cmd.Context(), source, opts)
				return err
			})
			if err != nil {
				return fmt.Errorf("nothing was restored: %w", err)
			}
			text := fmt.Sprintf("Restored history %s through %v.\n", done.History, done.Point)
			if opts.Hash {
				text += fmt.Sprintf("The hash at that entry is %s.\n", done.Hash)
			}
			if done.ErasedKeys > 0 {
				text += fmt.Sprintf("Repeated the later erasure of %s.\n", output.Count(done.ErasedKeys, "key"))
			}
			for _, history := range done.ErasedElsewhere {
				text += fmt.Sprintf("History %s has erased keys since then. If it was restored from this one, erase them here too.\n", history)
			}
			for _, problem := range done.Avoided {
				text += fmt.Sprintf("%s, so other objects were used.\n", problem)
			}
			return printNewCluster(cmd, done, text+describeOutlook(done.Outlook), opts.Node.Dir, done.Cluster)
		},
	}
	cmd.Flags().StringVar(&opts.Node.Dir, "data", "", "the new node's data `directory`, which must be empty or missing")
	cmd.Flags().StringVar(&opts.Node.RaftLog, "raft-log", "", "the `store` for the new node's Raft log: segments or bolt (default: segments)")
	cmd.Flags().StringVar(&opts.Node.Name, "name", "", "the new node's `name` (default: the one that it is first served with)")
	command.ParsedVar(cmd, &opts.Target.Position, "until", command.ParsePositive[api.Position], "restore no record after this `position`")
	command.ParsedVar(cmd, &opts.Target.Time, "until-time", command.ParseTime, "restore nothing that was committed after this `time`")
	command.ParsedVar(cmd, &opts.Target.Index, "until-index", parseIndex, "restore no Raft entry after this `index`")
	cmd.Flags().BoolVar(&opts.Hash, "hash", false, `print the hash that "logd cluster verify" gave at the last restored entry`)
	command.TypedOnly(cmd, "until", "until-time", "until-index", "hash")
	cmd.MarkFlagsMutuallyExclusive("until", "until-time", "until-index")
	source.Add(cmd, "the only one")
	_ = cmd.MarkFlagRequired("data")
	command.AddJSONFlag(cmd)
	return cmd
}

func parseIndex(text string) (uint64, error) {
	index, err := command.ParsePositive[int](text)
	return uint64(index), err
}

func restoreBackup(cmd *cobra.Command, path string, cfg replica.Config) error {
	in := cmd.InOrStdin()
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		in = f
	}
	var done struct {
		Cluster string `json:"cluster_id"`
		restore.Outlook
	}
	bar := output.ByteProgress(cmd.ErrOrStderr(), "Restoring", output.SizeOf(in))
	id, err := engine.RestoreAndInspect(cmd.Context(), io.TeeReader(in, bar), cfg, done.Describe)
	if bar.Close(); err != nil {
		return fmt.Errorf("nothing was restored: %w", err)
	}
	done.Cluster = id
	return printNewCluster(cmd, done, describeOutlook(done.Outlook), cfg.Dir, id)
}

// describeOutlook returns whole lines, or nothing.
func describeOutlook(o restore.Outlook) (text string) {
	if o.OverdueSchedules > 0 {
		text = fmt.Sprintf("%s will fire when the node starts.\n", output.Count(o.OverdueSchedules, "overdue schedule"))
	}
	cold := o.Cold
	if cold.Records > 0 {
		text += fmt.Sprintf("The archive alone holds %s, so serve with --archive %s.\n", output.Count(cold.Records, "record"), strings.Join(cold.Archives, " or "))
	}
	if len(cold.Missing) > 0 {
		text += fmt.Sprintf("It lacks %s, like %s, whose records cannot be read; `logd archive verify` names all.\n", output.Count(len(cold.Missing), "segment"), cold.Missing[0])
	}
	return text
}

func recoverCommand() *cobra.Command {
	var cfg replica.Config
	cmd := &cobra.Command{
		Use:   "recover --data DIR",
		Short: "Restart from one survivor after losing the majority",
		Long: `Make a stopped node the only member of a new cluster, with all that it holds. It first
says what may be lost. Run it with --dry-run on every survivor, to find the best one.

This begins a new history, in which every consumer is paused, and every token
suspended until "logd token confirm".`,
		Example: `  logd cluster recover --data logd-data --dry-run
  logd cluster recover --data logd-data --yes`,
		Annotations: command.PrintsJSON("{cluster_id}; {plan} for --dry-run"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			plan, err := replica.PlanRecovery(cmd.Context(), cfg)
			if err != nil {
				return err
			}
			text := fmt.Sprint(plan)
			if ok, err := command.Confirm(cmd, "Recover this node?", map[string]string{"plan": text}, func(w io.Writer) { output.Linef(w, "%s", strings.TrimSpace(text)) }); !ok {
				return err
			}
			done, err := engine.Recover(cmd.Context(), cfg)
			if err != nil {
				return err
			}
			return printNewCluster(cmd, map[string]string{"cluster_id": done.Cluster}, "", cfg.Dir, done.Cluster)
		},
	}
	cmd.Flags().StringVar(&cfg.Dir, "data", "", "the stopped node's data `directory`")
	command.AddConfirmFlags(cmd)
	command.AddJSONFlag(cmd)
	_ = cmd.MarkFlagRequired("data")
	return cmd
}

// printNewCluster prints the result of a restore or a recovery. value is its JSON, and preface its first lines.
func printNewCluster(cmd *cobra.Command, value any, preface, dir, id string) error {
	return command.Message(value,
		"%s%s is now the only node of cluster %s. Every consumer is paused, and every token suspended.\n"+
			"Start it with `logd serve`, let empty nodes join it, confirm the tokens with `logd token confirm`, and run `logd consumer resume --restored`.",
		preface, dir, id).Print(cmd)
}
