package proctest

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/logd/logd/internal/sys/child"
)

const module = "github.com/logd/logd"

// binaryDir is where this process built logd, if it did.
var binaryDir string

var binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("LOGD_TEST_BINARY"); path != "" {
		return path, nil
	}
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return "", fmt.Errorf("find the source of %s: %w", module, err)
	}
	root := strings.TrimSpace(string(out))
	dependOnSources(root)
	if binaryDir, err = os.MkdirTemp("", "logd-binary-"); err != nil {
		return "", err
	}
	path := filepath.Join(binaryDir, "logd")
	build := exec.Command("go", "build", "-o", path, "./cmd/logd")
	build.Dir = root
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build logd: %w\n%s", err, out)
	}
	return path, nil
})

// dependOnSources lists every directory of the module. The go command then knows
// that a cached test result depends on them, though the test imports none.
func dependOnSources(root string) {
	_ = filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && path != root && strings.HasPrefix(d.Name(), ".") {
			return fs.SkipDir
		}
		return nil
	})
}

// Binary returns the path of logd, which it builds on the first call unless
// LOGD_TEST_BINARY names one.
func Binary() (string, error) { return binary() }

// RemoveBinary deletes what [Binary] built.
func RemoveBinary() {
	if binaryDir != "" {
		_ = os.RemoveAll(binaryDir)
	}
}

// Main runs a package's tests, and then deletes the binary.
func Main(m *testing.M) {
	defer RemoveBinary()
	m.Run()
}

// Command returns a logd command that dies with this process, and takes no
// LOGD_ variable from it.
func Command(args ...string) (*exec.Cmd, error) {
	path, err := Binary()
	if err != nil {
		return nil, err
	}
	return child.Command(path, args...), nil
}
