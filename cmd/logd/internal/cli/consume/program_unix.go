//go:build unix

package consume

import (
	"os/exec"
	"syscall"
)

// setProcessGroup gives a program a process group of its own, so that Ctrl-C lets it finish
// its record, and signalGroup reaches its children.
func setProcessGroup(process *exec.Cmd) { process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

func signalGroup(process *exec.Cmd, signal syscall.Signal) {
	_ = syscall.Kill(-process.Process.Pid, signal) // They may have ended.
}
