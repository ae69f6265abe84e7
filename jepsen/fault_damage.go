package main

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/logd/logd/internal/rpc"
	"github.com/logd/logd/internal/testkit/proctest"
)

// damage corrupts a file on the only running nodes that hold the latest writes: the
// other nodes that have them are killed, and the rest were cut off and missed them. A
// damaged node may refuse to start, or stop later. If it carried on unaware,
// acknowledged writes would be lost. Undoing the fault replaces the damaged nodes.
func damage(count int, ways ...func(p *process, path string) error) func(context.Context, *process) (string, func() error, error) {
	return func(ctx context.Context, p *process) (string, func() error, error) {
		leader, random := p.leader(ctx), p.process(p.newID())
		followers := p.others(leader)
		behind, ahead := followers[:len(followers)/2], append([]*proctest.Node{leader}, followers[len(followers)/2:]...)
		p.separate(behind, ahead)
		rpc.Sleep(ctx, minHold)
		for _, n := range ahead {
			n.Kill()
		}
		p.cluster.Sever()
		p.cluster.Heal()

		p.Shuffle(len(ahead), func(i, j int) { ahead[i], ahead[j] = ahead[j], ahead[i] })
		damaged, intact := ahead[:count], ahead[count:]
		var targets []string
		for _, node := range damaged {
			files, err := filesOf(node)
			if err != nil {
				return node.Name, nil, err
			}
			file := pick(random, files)
			if err := pick(random, ways)(random, filepath.Join(node.Dir, file)); err != nil {
				return node.Name, nil, err
			}
			targets = append(targets, node.Name+" "+file)
			_ = node.Start()
		}
		if slices.ContainsFunc(damaged, (*proctest.Node).Running) {
			_, _ = p.awaitLeader(ctx, opTimeout, nil)
		}
		return strings.Join(targets, ", "), func() error {
			var errs []error
			for _, node := range intact {
				errs = append(errs, node.Start())
			}
			if err := errors.Join(errs...); err != nil {
				return err
			}
			if slices.ContainsFunc(damaged, (*proctest.Node).Running) {
				p.compareReplicas(ctx)
			}
			return p.replace(ctx, damaged...)
		}, nil
	}
}

// filesOf lists the files that hold a node's data. Those that hold the end of the
// Raft log are listed often, since they are few and matter most.
func filesOf(node *proctest.Node) (files []string, _ error) {
	err := fs.WalkDir(os.DirFS(node.Dir), ".", func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() || path == "reserve" {
			return err
		}
		info, err := d.Info()
		if err == nil && info.Size() > 0 {
			files = append(files, path)
			if strings.HasPrefix(path, "raft-") && (strings.HasSuffix(path, ".db") || strings.HasSuffix(path, ".seg")) {
				files = append(files, path, path, path, path)
			}
		}
		return err
	})
	return files, err
}

// flipBits flips a few bits, in bytes that are not zero, so as to miss unused space.
func flipBits(p *process, path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	for flips, tries := 1+p.IntN(4), 0; flips > 0 && tries < len(data); tries++ {
		if i := p.IntN(len(data)); data[i] != 0 {
			data[i] ^= 1 << p.IntN(8)
			flips--
		}
	}
	return os.WriteFile(path, data, 0o600)
}

// truncate cuts into what is in use, and not just into zeros that were set aside.
func truncate(p *process, path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return os.Truncate(path, int64(p.IntN(max(1, len(bytes.TrimRight(data, "\x00"))))))
}

func loseFile(_ *process, path string) error { return os.Remove(path) }
