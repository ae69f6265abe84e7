package demo

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/logd/logd/internal/sys/child"
)

// shownOutputBytes of a process's output are shown if it exits by itself.
const shownOutputBytes = 2000

// process is a node or an instance.
type process struct {
	*child.Process
	name string
}

// start runs the executable. If it exits without having been killed, the demo is aborted.
func (r *run) start(name string, args ...string) (*process, error) {
	logFile := filepath.Join(r.dir, name+".log")
	p, err := r.children.Start(child.Command(r.Executable, args...), logFile)
	if err != nil {
		return nil, err
	}
	r.watchers.Go(func() {
		if err := p.Wait(); !p.Killed() {
			text, _ := os.ReadFile(logFile)
			r.abort(fmt.Errorf("%s ended by itself (%w). Its last output:\n%s",
				name, cmp.Or(err, errors.New("exit status 0")), strings.TrimSpace(string(text[max(len(text)-shownOutputBytes, 0):]))))
		}
	})
	return &process{p, name}, nil
}
