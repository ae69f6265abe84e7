//go:build unix

package consume

import (
	"os/exec"
	"syscall"
)

// isolate gives a program a process group of its own, so that Ctrl-C lets it finish
// its record, and signalAll reaches its children.
func isolate(process *exec.Cmd) { process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

func signalAll(process *exec.Cmd, signal syscall.Signal) {
	_ = syscall.Kill(-process.Process.Pid, signal) // They may have ended.
}
