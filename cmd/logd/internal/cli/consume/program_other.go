//go:build !unix

package consume

import (
	"os/exec"
	"syscall"
)

func setProcessGroup(*exec.Cmd) {}

func signalGroup(process *exec.Cmd, _ syscall.Signal) {
	_ = process.Process.Kill() // It may have ended.
}
