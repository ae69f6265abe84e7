package child

import (
	"fmt"
	"os"
	"os/exec"
	"sync"
)

// Group owns some processes and ports until it is closed. The zero value is ready
// to use, and it is safe for concurrent use.
type Group struct {
	mu        sync.Mutex
	processes []*Process
	releases  []func()
}

// Ports returns n loopback addresses, which stay reserved for the group.
func (g *Group) Ports(n int) (addresses []string, _ error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for range n {
		address, release, err := ReservePort()
		if err != nil {
			return nil, err
		}
		addresses, g.releases = append(addresses, address), append(g.releases, release)
	}
	return addresses, nil
}

// Start starts cmd, and appends all that it prints to logFile.
func (g *Group) Start(cmd *exec.Cmd, logFile string) (*Process, error) {
	output, err := os.OpenFile(logFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer output.Close()
	cmd.Stdout, cmd.Stderr = output, output
	p, err := Start(cmd)
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", cmd.Path, err)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.processes = append(g.processes, p)
	return p, nil
}

// Close kills the processes, and frees the ports.
func (g *Group) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, p := range g.processes {
		p.Kill()
	}
	for _, release := range g.releases {
		release()
	}
	g.processes, g.releases = nil, nil
}
