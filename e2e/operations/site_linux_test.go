package operations

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/server/certs"
	"github.com/logd/logd/internal/sys/child"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/proctest"
)

// machines are the processes of three simulated hosts, each of which has a loopback
// address of its own, and so can use the usual ports.
type machines struct {
	children child.Group
	t        *testing.T
	// dir is the operator's working directory, and subnet reads like "127.5.6.".
	dir, subnet string

	mu      sync.Mutex
	running map[string]func(syscall.Signal) error
}

func newMachines(t *testing.T) *machines {
	t.Parallel()
	m := &machines{t: t, dir: t.TempDir(), running: map[string]func(syscall.Signal) error{}}
	m.subnet = fmt.Sprintf("127.%d.%d.", 1+rand.N(250), rand.N(256))
	testkit.Check(t, os.Mkdir(m.path("bin"), 0o700))
	testkit.Check(t, os.Symlink(testkit.Must(proctest.Binary()), m.path("bin/logd")))
	testkit.Check(t, os.Symlink(testkit.Must(filepath.Abs(repository+"/deploy")), m.path("deploy")))
	t.Cleanup(func() {
		for host := range m.running {
			_ = m.stop(host, syscall.SIGKILL)
		}
		for _, path := range testkit.Must(filepath.Glob(m.path("*.log"))) {
			if log := readFile(path); t.Failed() || strings.Contains(log, "logd_") || strings.Contains(log, "panic") {
				t.Errorf("%s, which must hold no secret and no panic:\n%s", filepath.Base(path), log)
			}
		}
	})
	return m
}

func (m *machines) path(name string) string { return filepath.Join(m.dir, name) }

func (m *machines) start(host string, command, env []string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.running[host] != nil {
		return nil
	}
	cmd := child.Command(command[0], command[1:]...)
	cmd.Env = env
	p, err := m.children.Start(cmd, m.path(host+".log"))
	if err != nil {
		return err
	}
	m.running[host] = func(sig syscall.Signal) error {
		p.Signal(sig)
		return p.Wait()
	}
	return nil
}

func (m *machines) stop(host string, sig syscall.Signal) error {
	m.mu.Lock()
	end := m.running[host]
	delete(m.running, host)
	m.mu.Unlock()
	if end == nil {
		return nil
	}
	return end(sig)
}

// shell runs commands in the operator's directory, and returns what they print.
func (m *machines) shell(script string, env ...string) string {
	m.t.Helper()
	cmd := child.Command("bash", "-c", strings.ReplaceAll(script, "10.0.0.", m.subnet))
	var output bytes.Buffer
	cmd.Dir, cmd.Stdout, cmd.Stderr = m.dir, &output, &output
	cmd.Env = append(env, "PATH="+m.path("bin")+":"+os.Getenv("PATH"))
	if err := cmd.Run(); err != nil {
		m.t.Fatalf("%v in:\n%s\nwhich printed:\n%s", err, script, &output)
	}
	return output.String()
}

func (m *machines) tls() *tls.Config { return testkit.Must(certs.Trusting(m.path("secrets/ca.crt"))) }

func (m *machines) connect(token string, config *tls.Config) *client.Client {
	return connect(m.t, client.Config{
		Addrs: []string{m.subnet + "1:7400", m.subnet + "2:7400", m.subnet + "3:7400"},
		Token: readFile(m.path("secrets/" + token + ".token")), TLS: config,
	})
}

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// commands returns the shell blocks of a page of docs/operations, or of one of its
// sections, as in "backup.md#Restore".
func commands(t *testing.T, where string) (script string) {
	t.Helper()
	page, heading, section := strings.Cut(where, "#")
	text := readFile(repository + "/docs/operations/" + page)
	if section {
		_, text, _ = strings.Cut(text, "\n## "+heading+"\n")
		text, _, _ = strings.Cut(text, "\n## ")
	}
	for _, block := range shellBlock.FindAllStringSubmatch(text, -1) {
		script += block[1]
	}
	if script == "" {
		t.Fatalf("%s has no commands", where)
	}
	// A test that has failed should not wait as long as an operator would.
	return regexp.MustCompile(`--wait \w+`).ReplaceAllString(script, "--wait 2m")
}

// deployment is the cluster that deploy.md sets up, with the page's application and root
// as clients.
type deployment struct {
	*machines
	systemd    string
	shop, root *client.Client
	// atStartLimit holds the hosts on which systemd refuses to start the node.
	atStartLimit sync.Map
}

const orders = "shop.orders"

func deploy(t *testing.T) *deployment {
	needPrograms(t, "bash", "curl", "jq")
	s := &deployment{machines: newMachines(t)}
	for _, host := range []string{"n1", "n2", "n3"} {
		testkit.Check(t, os.MkdirAll(s.path("hosts/"+host), 0o700))
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host, verb, _ := strings.Cut(r.URL.Path[1:], "/")
		if err := s.systemctl(host, verb); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}))
	t.Cleanup(server.Close)
	s.systemd = server.URL
	s.follow("deploy.md")
	s.shop, s.root = s.connect("shop", s.tls()), s.connect("root", s.tls())
	return s
}

func (s *deployment) do(script string) string {
	s.t.Helper()
	return s.shell(readFile("testdata/prelude.sh")+script, "HOSTS="+s.path("hosts"), "SYSTEMD="+s.systemd)
}

// follow runs a page's commands as if every node had just been crashing in a loop.
func (s *deployment) follow(where string) string {
	s.t.Helper()
	for _, host := range []string{"n1", "n2", "n3"} {
		s.atStartLimit.Store(host, true)
	}
	defer s.atStartLimit.Clear()
	return s.do(commands(s.t, where))
}

// systemctl starts a node from the unit and the variables that its host was given.
func (s *deployment) systemctl(host, verb string) error {
	switch verb {
	case "reset-failed":
		s.atStartLimit.Delete(host)
		return nil
	case "stop", "restart":
		if err := s.stop(host, syscall.SIGTERM); err != nil || verb == "stop" {
			return err
		}
	case "start", "enable":
	default:
		return fmt.Errorf("unknown verb %q", verb)
	}
	if _, limited := s.atStartLimit.Load(host); limited && verb != "enable" {
		return fmt.Errorf("%s: start request repeated too quickly", host)
	}
	root := s.path("hosts/" + host)
	unit := strings.NewReplacer("\\\n", "", "=/", "="+root+"/", " /", " "+root+"/").Replace(readFile(root + "/etc/systemd/system/logd.service"))
	setting := func(name string) string {
		return regexp.MustCompile(`(?m)^` + name + `=(.*)`).FindStringSubmatch(unit)[1]
	}
	if err := os.MkdirAll(root+"/var/lib/"+setting("StateDirectory"), 0o700); err != nil {
		return err
	}
	return s.start(host, strings.Fields(setting("ExecStart")), strings.Fields(readFile(setting("EnvironmentFile"))))
}

// destroy kills a node, and loses its data.
func (s *deployment) destroy(host string) {
	_ = s.stop(host, syscall.SIGKILL)
	testkit.Check(s.t, os.RemoveAll(s.path("hosts/"+host+"/var/lib/logd")))
}
