// Package child starts processes that do not outlive the one that started them,
// and reserves loopback ports for them.
package child

import (
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
)

// Command returns a command that inherits no LOGD_ variable. On Linux, if [Start]
// runs it, it also dies with this process, and gets none of the terminal's signals.
func Command(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "LOGD_") })
	cmd.SysProcAttr = dieWithParent()
	return cmd
}

// Process is a command that has been started. It is safe for concurrent use. A nil
// Process counts as one that has exited.
type Process struct {
	cmd    *exec.Cmd
	killed atomic.Bool
	exited chan struct{}
	err    error // Set before exited is closed.
}

// Start starts cmd.
func Start(cmd *exec.Cmd) (*Process, error) {
	p, started := &Process{cmd: cmd, exited: make(chan struct{})}, make(chan error)
	go func() {
		// Linux kills the child when the thread that started it ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if started <- err; err == nil {
			p.err = cmd.Wait()
			close(p.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// PID returns the process's ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Exited is closed once the process has exited.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Running reports whether the process exists. A stopped one does.
func (p *Process) Running() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Signal sends a signal, unless the process has exited.
func (p *Process) Signal(sig os.Signal) {
	if p != nil {
		_ = p.cmd.Process.Signal(sig) // It fails only once the process has exited.
	}
}

// Kill sends SIGKILL, and returns once the process has exited.
func (p *Process) Kill() {
	if p != nil {
		p.killed.Store(true)
		p.Signal(os.Kill)
		<-p.exited
	}
}

// Killed reports whether [Process.Kill] was called.
func (p *Process) Killed() bool { return p != nil && p.killed.Load() }

// Wait returns once the process has exited, with nil if its status was 0.
func (p *Process) Wait() error {
	<-p.exited
	return p.err
}
