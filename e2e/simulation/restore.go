package main

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/e2e/simulation/simdisk"
	"github.com/logd/logd/internal/archive/restore"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/server/engine"
)

const restoreFault = "restore"

// restorePoint is what an era leaves for the next.
type restorePoint struct {
	// restore writes a node's directory.
	restore func(context.Context, replica.Config) error
	// The result must be a beginning of log that reaches through a position and, if exact, no further.
	log     []entry
	through api.Position
	exact   bool
}

// prepareRestore runs during faults.
func (e *era) prepareRestore() restorePoint {
	random := newRandom(e.Seed)
	time.Sleep(upTo(random, 2*time.Second))
	if e.plan.Archive && random.IntN(4) > 0 {
		return e.syncArchive(random.IntN(2) == 0)
	}
	return e.takeBackup()
}

func (e *era) syncArchive(exact bool) (point restorePoint) {
	var status api.ArchiveStatus
	e.insist("archiving", func(ctx context.Context) (err error) {
		if point.through, err = e.operator.Head(ctx); err == nil {
			status, err = e.operator.SyncArchive(ctx, 0)
		}
		return err
	})
	e.note("archived through position %d", point.through)
	if status.Gaps > 0 && status.Ranges[len(status.Ranges)-1].From.Position > point.through {
		exact = false // The position is in a gap that the status admits to, so only later states have it.
	}
	var target restore.Target
	if point.exact = exact && point.through > 0; point.exact {
		target.Position = point.through
	}
	point.restore = func(ctx context.Context, cfg replica.Config) error {
		_, err := restore.Run(ctx, restore.Source{Bucket: e.bucketWhile(ctx)}, restore.Options{Target: target, Node: cfg})
		return err
	}
	return point
}

func (e *era) takeBackup() (point restorePoint) {
	var backup bytes.Buffer
	e.insist("a backup", func(ctx context.Context) (err error) {
		ctx, cancel := context.WithTimeout(ctx, progressLimit/4)
		defer cancel()
		if point.through, err = e.operator.Head(ctx); err != nil {
			return err
		}
		backup.Reset()
		return e.operator.Backup(ctx, &backup)
	})
	e.note("backup of %d bytes, after position %d", backup.Len(), point.through)
	point.restore = func(ctx context.Context, cfg replica.Config) error {
		_, err := engine.Restore(ctx, bytes.NewReader(backup.Bytes()), cfg)
		return err
	}
	return point
}

// restore loses every disk, and follows the runbook. The power may fail during the first attempts.
func (e *era) restore(point restorePoint) bool {
	f := &fault{era: e, plannedFault: plannedFault{Name: restoreFault, Length: time.Second}, random: newRandom(e.Seed)}
	f.happened("every disk is lost")
	var releases []func()
	for _, n := range e.nodes {
		releases = append(releases, n.hold())
		n.loseDisk()
	}
	n := pick(f.random, e.nodes...)
	for attempt, done := 0, false; !done; attempt++ {
		var p *process
		n.locked(func() { p = n.newProcess() })
		removeTrap := func() {}
		if left := f.random.IntN(100); attempt < 2 {
			removeTrap = n.setTrap(&trap{onDisk: func(_ *process, _ simdisk.Op, path string) error {
				if left--; left == 0 {
					e.note("%s loses power at %s", n.name, path)
					n.losePower(f.random)
				}
				return nil
			}})
		}
		err := point.restore(p.alive, p.config())
		removeTrap()
		if p.alive.Err() == nil {
			if done = true; err != nil {
				e.report("bad-restore", "attempt %d: %v", attempt+1, err)
				return false
			}
			n.losePower(f.random) // What it reported must be durable.
		} else {
			done = isRestored(n)
		}
	}
	for _, release := range releases {
		release()
	}
	var log []entry
	ok := e.insist("serving the restored cluster", e.allVote) && e.insist("resuming the consumers", func(ctx context.Context) (err error) {
		log, err = e.readLog(ctx)
		for _, key := range consumerKeys {
			if err == nil {
				err = e.operator.Consumer(key.Type, key.Name).Resume(ctx)
			}
		}
		return err
	})
	if ok {
		checkRestored(point, log, e.report)
	}
	return !e.failed()
}

// isRestored reports whether an interrupted restore has left a directory that a node would accept.
func isRestored(n *node) bool {
	_, identityErr := n.disk.Stat("/data/node.json")
	_, markErr := n.disk.Stat("/data/RESTORING")
	return identityErr == nil && markErr != nil
}

// checkRestored compares the clients' records. Timers fire anew, and consumers may have been resumed.
func checkRestored(point restorePoint, log []entry, report func(name, format string, args ...any)) {
	byClients := func(log []entry) []entry {
		return slices.DeleteFunc(slices.Clone(log), func(e entry) bool {
			return e.topic != plainTopic && e.topic != registerTopic && e.topic != inputTopic
		})
	}
	old, restored := byClients(point.log), byClients(log)
	restored = restored[:min(len(restored), len(old))] // A delayed write may have followed the last read.
	for i, e := range restored {
		if e != old[i] || point.exact && e.position > point.through {
			report("bad-restore", "the restored log has %v, where the old one has %v; the restore was to position %d", e, old[i], point.through)
			return
		}
	}
	if lost := old[len(restored):]; firstPosition(lost) <= point.through {
		report("bad-restore", "the restored log lacks %v, but must reach position %d", lost[0], point.through)
	} else if len(lost) > 0 && lost[0].part > 0 {
		report("bad-restore", "the restored log ends inside a commit, before %v", lost[0])
	}
}
