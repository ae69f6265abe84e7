package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/httpwire"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/sys/child"
	"github.com/logd/logd/internal/testkit/proctest"
)

// keptBackups is how many of a run's backups are restored, picked at random.
const keptBackups = 2

// backups treats a backup as one linearizable read of the whole log. Restoring the
// backup shows what that read returned.
type backups struct {
	taken int
	kept  []backup
}

type backup struct {
	op
	path string
}

// download records an attempt to take a backup. It leaves no file if that fails.
func (p *process) download(ctx context.Context) (backup, error) {
	g := pick(p, p.gateways)
	b := backup{op{Kind: "log.restore", Process: p.name, Node: g.node.Name, Call: p.recorder.now()}, filepath.Join(p.dir, p.newID())}
	err := p.record("log.backup", g.node.Name, nil, func() error {
		file, err := os.Create(b.path)
		if err != nil {
			return err
		}
		return errors.Join(g.binary.Download(ctx, wire.Request{Op: wire.Backup.Op, In: &wire.BackupRequest{}}, file), file.Close())
	})
	if b.Return = p.recorder.now(); err != nil {
		_ = os.Remove(b.path)
	}
	return b, err
}

func (b *backups) take(ctx context.Context, p *process) {
	taken, err := p.download(ctx)
	if err != nil {
		return
	}
	if b.taken++; len(b.kept) < keptBackups {
		b.kept = append(b.kept, taken)
		return
	}
	if i := p.IntN(b.taken); i < keptBackups {
		b.kept[i], taken = taken, b.kept[i]
	}
	_ = os.Remove(taken.path)
}

// restore records what each of the kept backups holds.
func (b *backups) restore(ctx context.Context, r *run) error {
	for _, kept := range b.kept {
		dir := kept.path + ".restored"
		kept.record(ctx, r, dir, kept.restoreInto(r, dir))
	}
	b.kept = nil
	return nil
}

// restoredName differs from every member's name, so that a restored node ignores their
// control files.
const restoredName = "restored"

// restoreInto makes the files of a cluster of one under dir.
func (b backup) restoreInto(r *run, dir string) error {
	cmd := child.Command(r.logd, "restore", b.path, "--data", filepath.Join(dir, "n1"), "--name", restoredName, "--raft-log", r.plan.RaftLog)
	cmd.Env = append(cmd.Env, "LOGD_FAULTS="+r.dir)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("restore %s: %w: %s", b.path, err, out)
	}
	return nil
}

// record writes down what a restore has left under dir, or its failure.
func (b backup) record(ctx context.Context, r *run, dir string, restoreErr error) {
	page, err := &logPage{Fresh: true}, restoreErr
	if err == nil {
		err = page.readRestored(ctx, r.logd, dir)
	}
	r.recorder.add(b.op, page, err)
}

func (page *logPage) readRestored(ctx context.Context, logd, dir string) error {
	cluster, err := proctest.New(dir, proctest.Config{Nodes: 1, Program: logd})
	if err != nil {
		return err
	}
	defer cluster.Close()
	node := httpwire.NewRemote(cluster.Nodes[0].URL, nil, "")
	view, err := wire.GetCluster.Call(ctx, node, &wire.Empty{})
	if err != nil {
		return err
	}
	// The restore stepped over nearly all positions below its head, and says from where. The last
	// few may belong to overdue schedules.
	_, err = wire.ReadAll.Call(ctx, node, &wire.ReadAllRequest{Selection: wire.Selection{After: new(view.Head / 2)}})
	lost, ok := errors.AsType[*api.Error](err)
	if !ok || lost.Code != api.ErrHistoryDiverged {
		return errors.Join(errors.New("a read from a lost position was not refused as that"), err)
	}
	page.Head = lost.Position
	return page.readWhole(ctx, node, page.Head)
}

// crashInRestore makes a restore kill itself. No node may start on what is left, and a
// second restore there must give the whole backup. In a run on disk images, the power
// is lost after each of the two.
func crashInRestore(ctx context.Context, p *process) (string, func() error, error) {
	step := "restore-" + pick(p, []string{"begun", p.randomReadStep(), "unpacked", "edited", "founded"})
	taker := p.process(p.newID())
	var b backup
	err := eventually(ctx, opTimeout, func(ctx context.Context) (err error) {
		b, err = taker.download(ctx)
		return err
	})
	if err != nil {
		return step, nil, missed(err)
	}
	dir, cutPower, release := b.path+".restored", func() error { return nil }, func() error { return nil }
	if p.disks != nil {
		d, err := newDisk(dir)
		if dir, cutPower, release = d.mountPoint, d.cutPower, d.unmount; err != nil {
			return step, release, err
		}
	}
	if err := p.setControl(restoredName, "crash", step); err != nil {
		return step, release, err
	}
	_ = b.restoreInto(p.run, dir)
	if err := errors.Join(p.clearControl(restoredName, "crash"), cutPower()); err != nil {
		return step, release, err
	}
	if err = new(logPage).readRestored(ctx, p.logd, dir); err == nil || !strings.Contains(err.Error(), "did not finish") {
		err = errors.Join(fmt.Errorf("a node did not refuse what a crash at %s had left", step), err)
	} else {
		err = errors.Join(b.restoreInto(p.run, dir), cutPower())
	}
	b.record(ctx, p.run, dir, err)
	return step, release, nil
}
