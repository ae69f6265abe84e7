package demo

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/logd/logd/internal/sys/child"
)

// stage owns the demo's directory, ports and processes.
type stage struct {
	executable string
	dir        string
	// abort is told of a process that ends by itself.
	abort     context.CancelCauseFunc
	processes []*process
	releases  []func()
}

type process struct {
	name   string
	cmd    *exec.Cmd
	killed atomic.Bool
	exited chan struct{}
}

func (p *process) pid() int { return p.cmd.Process.Pid }

// kill sends SIGKILL, and returns once the process is gone.
func (p *process) kill() {
	p.killed.Store(true)
	_ = p.cmd.Process.Kill() // It fails only if the process has ended.
	<-p.exited
}

// ports returns n loopback addresses, which are held until the stage is cleared.
func (s *stage) ports(n int) (addrs []string, _ error) {
	for range n {
		addr, release, err := child.ReservePort()
		if err != nil {
			return nil, err
		}
		addrs, s.releases = append(addrs, addr), append(s.releases, release)
	}
	return addrs, nil
}

func (s *stage) start(name string, args ...string) (*process, error) {
	output, err := os.Create(filepath.Join(s.dir, name+".log"))
	if err != nil {
		return nil, err
	}
	defer output.Close()
	p := &process{name: name, cmd: child.Command(s.executable, args...), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = output, output
	err = child.Start(p.cmd, func(error) {
		defer close(p.exited)
		if !p.killed.Load() {
			const shown = 2000
			text, _ := os.ReadFile(output.Name())
			s.abort(fmt.Errorf("%s ended by itself (%v). Its last output:\n%s",
				name, p.cmd.ProcessState, strings.TrimSpace(string(text[max(len(text)-shown, 0):]))))
		}
	})
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	s.processes = append(s.processes, p)
	return p, nil
}

// clear leaves nothing behind.
func (s *stage) clear() error {
	for _, p := range s.processes {
		p.kill()
	}
	for _, release := range s.releases {
		release()
	}
	return os.RemoveAll(s.dir)
}
