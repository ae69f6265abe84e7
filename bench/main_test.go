package main

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"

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
			onlyReported := w.name == "idle-consumers" || w.name == "instances"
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

func TestTheManualDescribesEveryWorkload(t *testing.T) {
	page, err := os.ReadFile("../docs/reference/benchmarks.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, w := range workloads {
		if !bytes.Contains(page, []byte(`make bench ARGS="-only `+w.name+`"`)) {
			t.Errorf("it has no command for %s", w.name)
		}
	}
}
