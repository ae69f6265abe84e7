package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/logd/logd/internal/child"
	"github.com/logd/logd/internal/proctest"
	"github.com/logd/logd/internal/wire"
	"github.com/logd/logd/internal/wire/httpwire"
)

// keptBackups is how many of a run's backups are restored, picked at random.
const keptBackups = 2

// backups treats a backup as one linearizable read of the whole log, whose answer is
// had by restoring it.
type backups struct {
	taken int
	kept  []backup
}

type backup struct {
	op
	path string
}

func (b *backups) take(ctx context.Context, p *process) {
	g := pick(p, p.gateways)
	taken := backup{op{Kind: "log.restore", Process: p.name, Node: g.node.Name, Call: p.recorder.now()}, filepath.Join(p.dir, p.newID())}
	err := p.do("log.backup", g.node.Name, nil, func() error {
		file, err := os.Create(taken.path)
		if err != nil {
			return err
		}
		return errors.Join(g.backend.Download(ctx, wire.Request{Op: wire.Backup.Op, In: &wire.BackupRequest{}}, file), file.Close())
	})
	taken.Return = p.recorder.now()
	if err == nil {
		if b.taken++; len(b.kept) < keptBackups {
			b.kept = append(b.kept, taken)
			return
		}
		if i := p.IntN(b.taken); i < keptBackups {
			b.kept[i], taken = taken, b.kept[i]
		}
	}
	_ = os.Remove(taken.path)
}

// restore records what each of the kept backups holds.
func (b *backups) restore(ctx context.Context, r *run) error {
	for _, kept := range b.kept {
		page := &logPage{Fresh: true}
		r.recorder.add(kept.op, page, kept.read(ctx, r.logd, page))
	}
	b.kept = nil
	return nil
}

func (b backup) read(ctx context.Context, logd string, page *logPage) error {
	dir := b.path + ".restored"
	if out, err := child.Command(logd, "restore", b.path, "--data", filepath.Join(dir, "n1")).CombinedOutput(); err != nil {
		return fmt.Errorf("restore %s: %w: %s", b.path, err, out)
	}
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
	page.Head = view.Head
	return page.readWhole(ctx, node, view.Head)
}
