//go:build unix

package demo_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/proctest"
)

func TestMain(m *testing.M) { proctest.Main(m) }

// runDemo runs `logd demo`, and calls watch with each line of its standard error. It fails the
// test if the demo leaves a file or a process.
func runDemo(t *testing.T, stdin string, watch func(cmd *exec.Cmd, line string, output io.Closer), args ...string) (stdout, stderr string, err error) {
	if testing.Short() {
		t.Skip("it runs other processes")
	}
	t.Parallel()
	cmd, err := proctest.Command(append([]string{"demo"}, args...)...)
	testkit.Check(t, err)
	dir := t.TempDir()
	var out strings.Builder
	// The nodes would refuse this variable, if it reached them.
	cmd.Env, cmd.Stdin, cmd.Stdout = append(cmd.Env, "TMPDIR="+dir, "LOGD_LOG_LEVEL=loud"), strings.NewReader(stdin), &out
	output, err := cmd.StderrPipe()
	testkit.Check(t, err)
	testkit.Check(t, cmd.Start())
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if stderr += lines.Text() + "\n"; watch != nil {
			watch(cmd, lines.Text(), output)
		}
	}
	err = cmd.Wait()
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
	if left := processesIn(dir); len(left) > 0 {
		t.Errorf("it left the processes %v", left)
	}
	return strings.Join(strings.Fields(out.String()), " "), stderr, err
}

// processesIn finds, on Linux, the processes whose output goes to a file under dir.
func processesIn(dir string) (pids []int) {
	outputs, _ := filepath.Glob("/proc/[0-9]*/fd/1")
	for _, output := range outputs {
		if file, _ := os.Readlink(output); strings.HasPrefix(file, dir+"/") {
			pid, _ := strconv.Atoi(strings.Split(output, "/")[2])
			pids = append(pids, pid)
		}
	}
	return pids
}

func TestTheDemoKillsTheLeaderAndAnInstanceHalfWayAndItsTotalsAreExact(t *testing.T) {
	stdout, stderr, err := runDemo(t, "", nil)
	output := regexp.MustCompile(`(?s)Started nodes.*each owns 4 partitions.*kill -9 the leader n\d and instance [AB], with 1[01],\d00 of 20,000 records` +
		`.*leads now.*owns all 8 partitions`)
	if err != nil || !output.MatchString(stderr) || !strings.Contains(stderr, "20,000 applied") || strings.ContainsAny(stderr, "\x1b\r") ||
		!strings.Contains(stdout, "OK: each record (20,000 in all)") {
		t.Errorf("got %v after\n%s\n%s", err, stderr, stdout)
	}
}

func TestTheDemoCountsTheEarthquakes(t *testing.T) {
	file := testkit.SharedData(t, "earthquakes.ndjson")
	stdout, stderr, err := runDemo(t, "", nil, file, "--key", "properties.net")
	want := regexp.MustCompile(`\d+`).ReplaceAllString("ci 386 nc 370 ak 297 nn 260 us 168 pr 62 uw 51 hv 46 uu 33 mb 28 nm 5 se 1 OK", "$0 $0")
	if err != nil || !strings.Contains(stdout, want) {
		t.Errorf("got %v after\n%s\n%s", err, stderr, stdout)
	}
}

func TestTheDemoTakesASingleRecordFromAPipe(t *testing.T) {
	stdout, stderr, err := runDemo(t, `{"id":7}`, nil, "-", "--key", "id", "--json")
	if err != nil || stdout != `{"totals":[{"key":"7","count":1,"expected":1,"matches":true}]}` {
		t.Errorf("got %v after\n%s\n%s", err, stderr, stdout)
	}
}

func TestABadFileStartsNothing(t *testing.T) {
	_, stderr, err := runDemo(t, "{\"id\":7}\n{\"name\":8}", nil, "-", "--key", "id")
	if err == nil || stderr != `logd: standard input: line 2: --key: there is no field "id"; the record has "name"`+"\n" {
		t.Errorf("got %v after\n%s", err, stderr)
	}
}

func TestADemoThatIsCutShortCleansUpAndFails(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGHUP, syscall.SIGPIPE} {
		t.Run(fmt.Sprint(signal), func(t *testing.T) {
			stdout, stderr, err := runDemo(t, "", func(cmd *exec.Cmd, line string, output io.Closer) {
				switch {
				case !strings.Contains(line, "Started instances"):
				case signal == syscall.SIGPIPE:
					output.Close()
				default:
					_ = cmd.Process.Signal(signal)
				}
			})
			if err == nil || stdout != "" || signal != syscall.SIGPIPE && !strings.Contains(stderr, "was stopped") {
				t.Errorf("got %v after\n%s\n%s", err, stderr, stdout)
			}
		})
	}
}
