package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/proctest"
	"github.com/logd/logd/internal/wire"
)

const diskBytes = 512 << 20

// disk is an ext4 image, mounted so that it commits nothing unasked for ten minutes.
// The loop device goes when it is unmounted.
type disk struct {
	image, mountPoint string
	mounted           bool
}

func command(name string, args ...string) error {
	if out, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w: %s", name, strings.Join(args, " "), err, out)
	}
	return nil
}

// newDisk makes and mounts a disk, at paths that begin with prefix.
func newDisk(prefix string) (*disk, error) {
	d := &disk{image: prefix + ".img", mountPoint: prefix + ".mnt"}
	err := errors.Join(os.Mkdir(d.mountPoint, 0o700), os.WriteFile(d.image, nil, 0o600), os.Truncate(d.image, diskBytes))
	if err == nil {
		// Nothing may be left for the kernel to write while the image is being copied.
		err = command("mkfs.ext4", "-q", "-m", "0", "-b", "4096", "-J", "size=4", "-N", "4096", "-E", "lazy_itable_init=0,lazy_journal_init=0", d.image)
	}
	if err == nil {
		err = d.mount()
	}
	return d, err
}

func (d *disk) mount() error {
	err := command("mount", "-o", "loop,commit=600", d.image, d.mountPoint)
	d.mounted = err == nil
	return err
}

func (d *disk) unmount() error {
	if !d.mounted {
		return nil
	}
	err := command("umount", d.mountPoint)
	d.mounted = err != nil
	return err
}

func (d *disk) sync() error { return command("sync", "-f", d.mountPoint) }

// cutPower keeps only what has reached the image: what was synced.
func (d *disk) cutPower() error {
	survivor := d.image + ".copy"
	if err := command("cp", "--sparse=always", d.image, survivor); err != nil {
		return err
	}
	if err := d.unmount(); err != nil {
		return err
	}
	if err := os.Rename(survivor, d.image); err != nil {
		return err
	}
	return d.mount()
}

// whyNoDisks returns the reason why this process cannot mount an image, if there is one.
func whyNoDisks() error {
	if os.Geteuid() != 0 {
		return errors.New("mounting a disk image needs root")
	}
	dir, err := os.MkdirTemp("", "logd-jepsen-disk-")
	if err != nil {
		return err
	}
	d, err := newDisk(filepath.Join(dir, "probe"))
	if unmountErr := d.unmount(); unmountErr != nil {
		return unmountErr
	}
	return errors.Join(err, os.RemoveAll(dir))
}

// mountDisks makes each node's data directory a link into a disk of its own.
func (r *run) mountDisks() error {
	r.disks = map[string]*disk{}
	for i := range r.plan.Nodes {
		name := fmt.Sprintf("n%d", i+1)
		d, err := newDisk(filepath.Join(r.dir, name))
		r.disks[name] = d
		r.onClose(d.unmount)
		if err != nil {
			return err
		}
		data := filepath.Join(d.mountPoint, "data")
		if err := errors.Join(os.Mkdir(data, 0o700), d.sync(), os.Symlink(data, filepath.Join(r.dir, name))); err != nil {
			return err
		}
	}
	return nil
}

func losePower(all bool) func(context.Context, *process) (string, func() error, error) {
	return func(ctx context.Context, p *process) (string, func() error, error) {
		nodes := p.cluster.Nodes
		if !all {
			nodes = p.minority(ctx)
		}
		for _, node := range nodes {
			node.Signal(syscall.SIGKILL)
		}
		var errs []error
		for _, node := range nodes {
			_ = node.Wait()
			errs = append(errs, p.disks[node.Name].cutPower())
		}
		return namesOf(nodes), p.cluster.StartAll, errors.Join(errs...)
	}
}

// fillDisk takes all the space that a node has left, and waits for a refusal.
func fillDisk(ctx context.Context, p *process) (string, func() error, error) {
	node := p.victim(ctx)
	filler := filepath.Join(p.disks[node.Name].mountPoint, "filler")
	// This fails for want of space, and ext4 lets it keep what it got.
	_ = command("fallocate", "-l", fmt.Sprint(diskBytes), filler)
	err := eventually(ctx, aimLimit, func(ctx context.Context) error {
		_, err := commitOn(ctx, p.backendOf(node), wire.Once{}, api.Commit{Records: []api.Draft{draft(pulseTopic, "", "pulse", 0)}})
		if errors.Is(err, api.ErrDiskFull) {
			return nil
		}
		return errMissed
	})
	// Unless its removal is synced, the next power loss brings the filler back.
	return node.Name, func() error { return errors.Join(os.Remove(filler), p.disks[node.Name].sync()) }, err
}

// damage spoils a file of the one node that is left to vouch for the latest writes:
// the others that have them are killed, and the rest were cut off and missed them.
// That node may refuse to start, or stop later. If it goes on without knowing of a
// loss, acknowledged writes vanish. In the end it is replaced.
func damage(spoil func(p *process, path string) error) func(context.Context, *process) (string, func() error, error) {
	return func(ctx context.Context, p *process) (string, func() error, error) {
		leader, spoiler := p.leader(ctx), p.process(p.newID())
		followers := p.others(leader)
		behind, ahead := followers[:len(followers)/2], append([]*proctest.Node{leader}, followers[len(followers)/2:]...)
		p.separate(behind, ahead)
		sleep(ctx, minHold)
		for _, n := range ahead {
			n.Kill()
		}
		p.cluster.Sever()
		p.cluster.Heal()

		node := pick(p, ahead)
		files, err := filesOf(node)
		if err != nil {
			return node.Name, nil, err
		}
		file := pick(spoiler, files)
		if err := spoil(spoiler, filepath.Join(node.Dir, file)); err != nil {
			return node.Name, nil, err
		}
		if node.Start() == nil {
			_, _ = p.awaitLeader(ctx, opTimeout, nil)
		}
		return node.Name + " " + file, func() error {
			for _, n := range ahead {
				if n == node {
					continue
				}
				if err := n.Start(); err != nil {
					return err
				}
			}
			if node.Running() {
				soon, cancel := context.WithTimeout(ctx, opTimeout)
				defer cancel()
				if v, err := p.direct.VerifyCluster(soon); err == nil && sameHashes(v) != nil {
					_ = p.do(verifyKind, node.Name, file, func() error { return sameHashes(v) })
				}
			}
			return p.replace(ctx, node)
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
			if strings.HasPrefix(path, "raft-") && (strings.HasSuffix(path, ".db") || strings.HasSuffix(path, ".log")) {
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
