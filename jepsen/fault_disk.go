package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/logd/logd/api"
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
		return namesOf(nodes), p.restart(nodes...), errors.Join(errs...)
	}
}

// fillDisk takes all the space that a node has left, and waits for a refusal.
func fillDisk(ctx context.Context, p *process) (string, func() error, error) {
	node := p.victim(ctx)
	filler := filepath.Join(p.disks[node.Name].mountPoint, "filler")
	// This fails for want of space, and ext4 lets it keep what it got.
	_ = command("fallocate", "-l", fmt.Sprint(diskBytes), filler)
	err := eventually(ctx, setupLimit, func(ctx context.Context) error {
		if errors.Is(p.probeWrite(ctx, node), api.ErrDiskFull) {
			return nil
		}
		return errMissed
	})
	// Unless its removal is synced, the next power loss brings the filler back.
	return node.Name, func() error { return errors.Join(os.Remove(filler), p.disks[node.Name].sync()) }, err
}
