//go:build !race

package install

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"debug/elf"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/logd/logd/internal/sys/child"
	"github.com/logd/logd/internal/testkit"
)

const (
	module = "github.com/logd/logd"
	root   = "../.."
	tag    = "v0.99.0"
)

// run returns a program's output.
func run(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := child.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(cmd.Env, env...), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s%s", program, strings.Join(args, " "), err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// release is a tagged git repository of the source as it stands.
type release struct {
	dir, commit string
	// env has the go command fetch this module from dir, and the others from the
	// module cache. It leaves no trace in that cache, and reaches no network.
	env []string
}

func publish(t *testing.T) release {
	r := release{dir: t.TempDir()}
	testkit.MustSucceed(filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		name := testkit.Must(filepath.Rel(root, path))
		switch {
		case err != nil:
			return err
		case d.IsDir() && slices.Contains([]string{".git", "bin", "dist", "logd-data"}, name): // Git ignores the rest.
			return fs.SkipDir
		case d.IsDir():
			return os.MkdirAll(filepath.Join(r.dir, name), 0o755)
		case !d.Type().IsRegular() || d.Name() == ".git":
			return nil
		}
		return os.WriteFile(filepath.Join(r.dir, name), testkit.Must(os.ReadFile(path)), 0o644)
	}))

	run(t, root, nil, "go", "mod", "download")
	config := filepath.Join(t.TempDir(), "gitconfig")
	testkit.MustSucceed(os.WriteFile(config, fmt.Appendf(nil, "[user]\nname = test\nemail = test@example.com\n[url %q]\ninsteadOf = https://%s\n", "file://"+r.dir, module), 0o644))
	r.env = []string{
		"GIT_CONFIG_GLOBAL=" + config, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file",
		"GOPROXY=file://" + run(t, root, nil, "go", "env", "GOMODCACHE") + "/cache/download", "GONOPROXY=" + module, "GOSUMDB=off",
		"GOMODCACHE=" + t.TempDir(), "GOFLAGS=" + run(t, root, nil, "go", "env", "GOFLAGS") + " -modcacherw -trimpath",
		"CGO_ENABLED=0", "GOWORK=off", "GOTOOLCHAIN=local",
	}
	for _, command := range []string{"init -q", "add -A", "commit -q -m release", "tag " + tag} {
		run(t, r.dir, r.env, "git", strings.Fields(command)...)
	}
	r.commit = run(t, r.dir, r.env, "git", "rev-parse", "HEAD")
	return r
}

func TestInstalling(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds logd")
	}
	for _, program := range []string{"git", "make", "tar"} {
		if _, err := exec.LookPath(program); err != nil {
			testkit.Missing(t, program)
		}
	}
	r := publish(t)
	t.Run("from the archive", r.fromTheArchive)
	t.Run("with go install", r.withGoInstall)
	t.Run("from the source", r.fromTheSource)
	t.Run("as a library", r.asALibrary)
}

func (r release) fromTheArchive(t *testing.T) {
	dist, home := t.TempDir(), t.TempDir()
	run(t, r.dir, r.env, "make", "dist", "DIST="+dist, "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)
	name := fmt.Sprintf("logd_%s_%s_%s", tag, runtime.GOOS, runtime.GOARCH)
	archive := testkit.Must(os.ReadFile(filepath.Join(dist, name+".tar.gz")))
	if sums := testkit.Must(os.ReadFile(filepath.Join(dist, "SHA256SUMS"))); string(sums) != fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(archive), name) {
		t.Errorf("the checksums are %q", sums)
	}

	testkit.MustSucceed(os.Mkdir(filepath.Join(home, name), 0o755))
	for files := tar.NewReader(testkit.Must(gzip.NewReader(bytes.NewReader(archive)))); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		testkit.MustSucceed(err)
		testkit.MustSucceed(os.WriteFile(filepath.Join(home, header.Name), testkit.Must(io.ReadAll(files)), header.FileInfo().Mode()))
	}
	testkit.Must(os.Stat(filepath.Join(home, name, "README.md")))
	if notices := string(testkit.Must(os.ReadFile(filepath.Join(home, name, "THIRD-PARTY-NOTICES")))); !strings.Contains(notices, "Mozilla Public License") {
		t.Error("the archive lacks hashicorp/raft's licence")
	}
	binary := filepath.Join(home, name, "logd")
	if runtime.GOOS == "linux" {
		file := testkit.Must(elf.Open(binary))
		defer file.Close()
		if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP || p.Type == elf.PT_DYNAMIC }) {
			t.Error("the binary is not static")
		}
	}
	try(t, binary, r.commit)
}

func (r release) withGoInstall(t *testing.T) {
	home := t.TempDir()
	run(t, home, append(r.env, "GOBIN="+home), "go", "install", module+"/cmd/logd@"+tag)
	try(t, filepath.Join(home, "logd"), "")
}

// The go command records no commit in either of these.
func (r release) fromTheSource(t *testing.T) {
	worktree, unpacked := filepath.Join(t.TempDir(), "worktree"), t.TempDir()
	run(t, r.dir, r.env, "git", "worktree", "add", "-q", worktree)
	run(t, r.dir, r.env, "git", "archive", "-o", filepath.Join(unpacked, "source.tar"), tag)
	run(t, unpacked, nil, "tar", "xf", "source.tar")
	for _, dir := range []string{worktree, unpacked} {
		run(t, dir, r.env, "make", "build")
		if out := run(t, dir, nil, filepath.Join(dir, "bin", "logd"), "version"); !strings.HasSuffix(out, " "+r.commit) {
			t.Errorf("built in %s, the version is %q, want the commit %s", dir, out, r.commit)
		}
	}
}

// try does what a new user does first.
func try(t *testing.T, binary, commit string) {
	var v struct{ Version, Commit, Platform string }
	testkit.MustSucceed(json.Unmarshal([]byte(run(t, t.TempDir(), nil, binary, "version", "--json")), &v))
	if v.Version != tag || v.Commit != commit || v.Platform != runtime.GOOS+"/"+runtime.GOARCH {
		t.Errorf("the version is %+v, want %s at %q", v, tag, commit)
	}
	if out := run(t, t.TempDir(), nil, binary, "demo"); !strings.Contains(out, "applied exactly once") {
		t.Errorf("the demo said:\n%s", out)
	}
}

const program = `package main

import (
	"fmt"

	"` + module + `/client"
	"` + module + `/client/sqlsink"
	"` + module + `/client/webhook"
)

func main() {
	c, err := client.Connect(client.Config{})
	if err != nil {
		panic(err)
	}
	hook, err := webhook.New(webhook.Config{URL: "http://localhost"})
	route := client.Route(c, "hook", client.ConsumerConfig{Topics: []string{"t"}}, hook)
	fmt.Println(route.Key(), len(sqlsink.Schema) > 0, err, c.Close())
}
`

func (r release) asALibrary(t *testing.T) {
	dir := t.TempDir()
	testkit.MustSucceed(os.WriteFile(filepath.Join(dir, "main.go"), []byte(program), 0o644))
	for _, command := range []string{"mod init example.com/app", "get " + module + "/client@" + tag, "get .", "build -o app ."} {
		run(t, dir, r.env, "go", strings.Fields(command)...)
	}
	if out := run(t, dir, nil, filepath.Join(dir, "app")); out != "route/hook true <nil> <nil>" {
		t.Errorf("the program said %q", out)
	}
	for _, listing := range []string{run(t, dir, r.env, "go", "version", "-m", "app"), string(testkit.Must(os.ReadFile(filepath.Join(dir, "go.mod"))))} {
		if !strings.Contains(listing, module) {
			t.Errorf("logd is missing from:\n%s", listing)
		}
		for _, library := range []string{"cockroachdb/pebble", "hashicorp/raft", "bbolt", "kin-openapi"} {
			if strings.Contains(listing, library) {
				t.Errorf("%s is in:\n%s", library, listing)
			}
		}
	}
}
