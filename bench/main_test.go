package main

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/proctest"
)

func TestMain(m *testing.M) {
	if os.Getenv(instanceVariable) != "" {
		main()
		return
	}
	proctest.Main(m)
}

func TestEveryWorkloadRunsAndChecksWhatItWrote(t *testing.T) {
	if testing.Short() || runtime.GOOS != "linux" {
		t.Skip("it starts processes, and reads /proc")
	}
	binary, err := proctest.Binary()
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("LOGD_TEST_BINARY", binary)
	for _, w := range workloads {
		t.Run(w.name, func(t *testing.T) {
			var stdout, stderr bytes.Buffer
			dir := t.TempDir()
			if err := run(t.Context(), []string{"-quick", "-json", "-only", w.name, "-logd", binary, "-dir", dir}, &stdout, &stderr); err != nil {
				t.Fatalf("%v\n%s", err, &stderr)
			}
			var r result
			if err := json.Unmarshal(stdout.Bytes(), &r); err != nil || strings.Count(stdout.String(), "\n") != 1 {
				t.Fatalf("not one line of JSON: %v\n%s", err, &stdout)
			}
			onlyReported := w.name == "instances"
			if r.Workload != w.name || !r.Quick || strings.Contains(stdout.String(), `"target"`) == onlyReported || (r.Ratio != nil) != strings.Contains(w.summary, "beside") {
				t.Errorf("printed %s", &stdout)
			}
			if left, _ := os.ReadDir(dir); len(left) > 0 {
				t.Errorf("left %v behind", left)
			}
		})
	}
}

func TestBadOptionsAreRefusedByName(t *testing.T) {
	for args, want := range map[string]string{
		"-only idle,idel": `no workload "idel"`,
		"idle":            "-only",
		"-rounds -1":      "-rounds",
		"-logd ./missing": "make build",
	} {
		if err := run(t.Context(), strings.Fields(args), io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestEveryWorkloadHasAMethodAndAResult(t *testing.T) {
	methods, results := testkit.Read("bench/README.md"), testkit.Read("docs/reference/performance.md")
	for _, w := range workloads {
		name := "`" + w.name + "`"
		if !regexp.MustCompile("(?m)^### .*" + name).MatchString(methods) {
			t.Errorf("the README has no section for %s", name)
		}
		if !strings.Contains(results, name) {
			t.Errorf("the manual has no result for %s", name)
		}
	}
}

func TestEveryModeOfThePeerWorks(t *testing.T) {
	if testing.Short() || runtime.GOOS != "linux" {
		t.Skip("it starts processes")
	}
	h := testHarness(t)
	h.quick = true
	for _, mode := range append(batchModes(embedPeer), drainMode("fetch and wait", drainPeer(fetchAndWait))) {
		if _, err := runIsolated(h, roundTimeout, func(h *harness) (float64, error) { return mode.trial(h, false) }); err != nil {
			t.Errorf("%s: %v", mode.name, err)
		}
	}
}

func TestAMissedTargetFailsTheRun(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it reads /proc")
	}
	defer func(all []workload) { workloads = all }(workloads)
	workloads = []workload{{name: "slow", run: func(*harness) (result, error) { return report(single("rate", "", 1).atLeast(2)), nil }}}
	t.Setenv("LOGD_TEST_BINARY", "")
	testkit.WantText(t, run(t.Context(), []string{"-logd", "true", "-dir", t.TempDir()}, io.Discard, io.Discard), "missed a target: slow")
}
