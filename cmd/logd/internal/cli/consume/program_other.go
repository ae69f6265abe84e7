//go:build !unix

package consume

import (
	"os/exec"
	"syscall"
)

func isolate(*exec.Cmd) {}

func signalAll(process *exec.Cmd, _ syscall.Signal) {
	_ = process.Process.Kill() // It may have ended.
}
