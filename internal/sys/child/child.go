// Package child starts logd processes that do not outlive the one that started
// them, and finds loopback ports for them.
package child

import (
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
)

// Command returns a command that takes no LOGD_ variable from this process. On
// Linux, if it is run by [Start], it also dies with this process, and gets none of
// the terminal's signals.
func Command(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "LOGD_") })
	cmd.SysProcAttr = dependent()
	return cmd
}

// Start starts cmd. If that succeeds, exited is later called with how it ended.
func Start(cmd *exec.Cmd, exited func(error)) error {
	started := make(chan error)
	go func() {
		// The child is killed when the thread that started it ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if started <- err; err == nil {
			exited(cmd.Wait())
		}
	}()
	return <-started
}
