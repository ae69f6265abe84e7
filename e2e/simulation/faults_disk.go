package main

import (
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/logd/logd/e2e/simulation/simdisk"
)

func isSync(op simdisk.Op, _ string) bool { return op == simdisk.Sync }

// someDiskOps returns a random filter. Appends to the Raft log far outnumber the other operations,
// so it often leaves them out.
func (f *fault) someDiskOps() func(simdisk.Op, string) bool {
	kind, anyKind := pick(f.random, simdisk.Write, simdisk.Sync, simdisk.Sync), f.random.IntN(3) == 0
	appends := f.random.IntN(2) == 0
	return func(op simdisk.Op, path string) bool {
		return (anyKind || op == kind) && (appends || !strings.HasSuffix(path, ".seg") && !strings.HasSuffix(path, "WRITES"))
	}
}

// spring sets the trap that arm returns. When that calls due for the nth time, due returns true, and
// the trap must act and call done. spring returns then, or when the fault's time is over.
func (f *fault) spring(n *node, nth int, arm func(due func() bool, done func()) *trap) {
	var left atomic.Int64
	left.Store(int64(nth))
	sprung := make(chan struct{})
	defer n.setTrap(arm(func() bool { return left.Add(-1) == 0 }, func() { close(sprung) }))()
	select {
	case <-sprung:
	case <-time.After(f.Length):
		if left.Swap(-1) <= 0 {
			<-sprung
		}
	}
}

// atDiskOp runs act just before one of a node's next operations that match. Its error fails that operation.
func (f *fault) atDiskOp(n *node, match func(simdisk.Op, string) bool, act func(p *process, path string) error) {
	f.spring(n, 1+f.random.IntN(12), func(due func() bool, done func()) *trap {
		return &trap{onDisk: func(p *process, op simdisk.Op, path string) error {
			if !match(op, path) || !due() {
				return nil
			}
			defer done()
			return act(p, path)
		}}
	})
}

func (f *fault) restart() {
	n := f.victims()[0]
	release := n.hold()
	if p := n.live(); p != nil {
		f.happened("%s", n.name)
		p.terminate()
		<-p.alive.Done()
	}
	f.lastThen(release)
}

// kill leaves unsynced writes in the kernel, where the next process reads them. Sometimes the
// power fails soon after that has started.
func (f *fault) kill() {
	n, release := f.victims()[0], func() {}
	f.atDiskOp(n, f.someDiskOps(), func(p *process, path string) error {
		f.happened("%s at %s", n.name, path)
		release = n.hold()
		p.kill()
		return nil
	})
	f.lastThen(release)
	f.perhapsLosePowerAfterRestart(n)
}

func (f *fault) perhapsLosePowerAfterRestart(n *node) {
	if f.random.IntN(3) == 0 {
		time.Sleep(upTo(f.random, 4*restartDelay))
		f.note("%s loses power", n.name)
		n.losePower(f.random)
	}
}

// tearWrite cuts the power of some nodes while the first is writing.
func (f *fault) tearWrite() { f.losePowerAtDiskOp(f.someVictims()) }

func (f *fault) losePowerEverywhere() { f.losePowerAtDiskOp(f.victims()) }

func (f *fault) losePowerAtDiskOp(nodes []*node) {
	var releases []func()
	f.atDiskOp(nodes[0], f.someDiskOps(), func(_ *process, path string) error {
		f.happened("%v, the first at %s", names(nodes), path)
		for _, n := range nodes {
			releases = append(releases, n.hold())
			n.losePower(f.random)
		}
		return nil
	})
	for _, release := range releases { // Any majority may be back first.
		time.Sleep(upTo(f.random, f.Length/time.Duration(len(nodes))))
		release()
	}
}

// crashAtStep cuts the power during a snapshot or an install. It first lets the node fall behind.
func (f *fault) crashAtStep() {
	n := f.victims()[0]
	if len(f.nodes) > 1 {
		f.lastThen(between(names(f.nodes), []string{n.name}, f.network.Cut)...)
	}
	wanted := pick(f.random, "snapshot-", "install-receiving", "install-staged", "install-marked", "install-loaded", "install-finished")
	f.spring(n, 1+f.random.IntN(2), func(due func() bool, done func()) *trap {
		return &trap{onStep: func(_ *process, step string) {
			if (strings.HasPrefix(step, wanted) || strings.HasPrefix(step, "snapshot-")) && due() {
				f.happened("%s at %s", n.name, step)
				n.losePower(f.random)
				done()
			}
		}}
	})
}

// failWrite fails one write, sync or change of a directory.
func (f *fault) failWrite() {
	n := f.victims()[0]
	var victim *process
	f.atDiskOp(n, f.someDiskOps(), func(p *process, path string) error {
		f.happened("%s at %s", n.name, path)
		victim = p
		return syscall.EIO
	})
	if victim != nil {
		select {
		case <-victim.alive.Done():
		case <-time.After(time.Second): // A node need not stop.
		}
		f.perhapsLosePowerAfterRestart(n)
	}
}

// slowDisk delays each sync, or makes it hang for the whole time.
func (f *fault) slowDisk() {
	n, delay := f.victims()[0], pick(f.random, 30*time.Millisecond, 300*time.Millisecond, f.Length)
	f.happened("%s, %v for a sync", n.name, delay)
	end := time.Now().Add(f.Length)
	f.lastThen(n.setTrap(&trap{onDisk: func(_ *process, op simdisk.Op, _ string) error {
		if op == simdisk.Sync {
			time.Sleep(min(delay, time.Until(end)))
		}
		return nil
	}}))
}

// fillDisk lets another program take the free space, and sometimes also whatever the node then frees.
func (f *fault) fillDisk() {
	nodes, leave, greedy := f.someVictims(), pick[int64](f.random, 0, 0, 20<<10, minFreeBytes/2), f.random.IntN(2) == 0
	f.happened("%v, with %d bytes left, greedy: %t", names(nodes), leave, greedy)
	var heal []func()
	for _, n := range nodes {
		n.locked(func() {
			n.fills++
			n.disk.Fill(leave)
			if n.process != nil {
				n.process.excused.Store(true)
			}
		})
		if greedy {
			heal = append(heal, n.setTrap(&trap{onDisk: func(p *process, _ simdisk.Op, _ string) error {
				n.locked(func() {
					if n.fills > 0 { // A slow disk may have held this operation until after the healing.
						p.disk.Fill(leave)
					}
				})
				return nil
			}}))
		}
		heal = append(heal, func() {
			n.locked(func() {
				if n.fills--; n.fills == 0 {
					n.disk.Free()
				}
			})
		})
	}
	f.lastThen(heal...)
}
