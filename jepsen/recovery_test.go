package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/logd/logd/internal/testkit"
)

// spanning returns an operation that was ok, between two seconds of a run.
func spanning(kind string, from, to int, value any) op {
	return op{Kind: kind, Call: time.Duration(from) * time.Second, Return: time.Duration(to) * time.Second, Outcome: ok, Value: testkit.Must(json.Marshal(value))}
}

func TestASlowRecoveryNamesItsStagesAndTheSuitesStalls(t *testing.T) {
	stages := []stage{{"n1", "first write", time.Second, "no leader"}, {"n2", "process start", 20 * time.Second, ""}}
	v := checkHistory(plan{}, history{
		spanning(recoveryKind, 1, 6, recovery{After: "pause", Finished: true, Stages: stages}),
		spanning(stallKind, 8, 12, nil),
		spanning(recoveryKind, 10, 36, recovery{After: "kill", Finished: true, Stages: stages, Pressure: pressure{CPU: 3 * time.Second}}),
	}, "")
	want := "26.0s to recover from kill at 10.0s: n2 process start 20.0s, n1 first write 1.0s (no leader); " +
		"the suite itself stood still for 2.0s; tasks waited 3.0s for a processor and 0.0s for a disk"
	if slow := v.slowRecoveries(); len(slow) != 1 || slow[0].String() != want {
		t.Errorf("the slow recoveries are %v", slow)
	}
}

func TestAnInstallLastsUntilTheLogShowsItsEnd(t *testing.T) {
	const begun = "msg=\"receiving a snapshot\"\n"
	for log, want := range map[string]bool{
		"": false, begun: true, begun + "msg=\"installed a snapshot\"": false, begun + "msg=serving": false, begun + "msg=serving\n" + begun: true,
	} {
		if isInstalling(log) != want {
			t.Errorf("for %q it is not %t", log, want)
		}
	}
}

func TestASlowRunKeepsItsLogsButNotItsData(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{historyFile, "n1.img", "n1.log", planFile} {
		testkit.Check(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	testkit.Check(t, removeData(dir))
	if left := namesIn(testkit.Must(os.ReadDir(dir)), os.DirEntry.Name); !slices.Equal(left, []string{historyFile, "n1.log", planFile}) {
		t.Errorf("%v are left", left)
	}
}
