package fsm_test

import (
	"errors"
	"slices"
	"strconv"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
)

func TestASnapshotGoesWithAnErasureAndCannotComeBack(t *testing.T) {
	t.Parallel()
	for _, key := range []string{"a", "a\xff", api.EmptyKey} {
		l := newLeader(t, 0)
		mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "t"})
		add := func(key string) api.Position {
			result, err := l.commit(api.Commit{Records: slices.Repeat([]api.Draft{{Topic: "t", Key: key}}, 5)})
			if err != nil {
				t.Fatal(err)
			}
			return result.Last
		}
		put := func(at api.Position, want error) {
			t.Helper()
			if _, err := run(l, fsm.PutKeySnapshot, command.PutKeySnapshot{Topic: "t", Name: "sum", Version: "1", Position: at}); !errors.Is(err, want) {
				t.Fatalf("a snapshot at %d gave %v, want %v", at, err, want)
			}
		}
		has := func(key string, want api.Position) {
			t.Helper()
			l.read(func(v *fsm.View) {
				if got := v.KeySnapshot(v.Named("t"), key, "sum", "1").Position; got != want {
					t.Errorf("key %q has a snapshot at %d, want %d", key, got, want)
				}
			})
		}
		erased, kept := add(key), add("ab")
		put(erased, nil)
		put(erased-1, nil)
		put(kept, nil)
		has(key, erased)

		for step := mustRun(l, fsm.Erase, command.Erase{Topic: "t", Key: []byte(key)}); ; {
			for at := range erased {
				put(at+1, api.ErrRecordNotFound)
			}
			if has(key, 0); step.Done {
				break
			}
			step = mustRun(l, fsm.EraseStep, command.EraseStep{Tombstone: step.Tombstone})
		}
		has("ab", kept)
		later := add(key)
		put(later, nil)
		has(key, later)
	}
}

func TestAKeyKeepsItsSixteenLatestSnapshots(t *testing.T) {
	t.Parallel()
	l := newLeader(t, 0)
	mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "t"})
	var folds []string
	for i := range 21 {
		key := "a"
		if i == 0 {
			key = "ab"
		}
		result, err := l.commit(api.Commit{Records: []api.Draft{{Topic: "t", Key: key}}})
		if err != nil {
			t.Fatal(err)
		}
		folds = append(folds, strconv.Itoa(i))
		mustRun(l, fsm.PutKeySnapshot, command.PutKeySnapshot{Topic: "t", Name: folds[i], Version: "1", Position: result.Last})
	}
	l.read(func(v *fsm.View) {
		lacks := func(key string) func(string) bool {
			return func(fold string) bool { return v.KeySnapshot(v.Named("t"), key, fold, "1").Position == 0 }
		}
		if kept := slices.DeleteFunc(slices.Clone(folds), lacks("a")); !slices.Equal(kept, folds[5:]) {
			t.Errorf("the folds %v have a snapshot, want %v", kept, folds[5:])
		}
		if lacks("ab")(folds[0]) {
			t.Error("another key lost its snapshot")
		}
	})
}
