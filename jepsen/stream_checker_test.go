package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/logd/logd/api"
)

// script drives a streamChecker on one key.
type script struct{ *streamChecker }

func (s script) write(id string, position api.Position, err error) {
	s.answer(s.begin(id, "k", nil), position, err)
}

func (s script) see(id string, position api.Position) { s.follow(entry{position, "k", id}) }

func TestTheStreamCheckerRejectsEachBrokenPromise(t *testing.T) {
	zero := new(api.Position)
	for _, tc := range []struct {
		name, want string
		steps      func(s script)
	}{
		{"answered, then seen", "", func(s script) { s.write("b", 2, nil); s.see("b", 2) }},
		{"seen, then answered", "", func(s script) { w := s.begin("b", "k", nil); s.see("b", 2); s.answer(w, 2, nil) }},
		{"unknown, either way", "", func(s script) {
			s.write("b", 0, api.ErrOutcomeUnknown)
			s.write("c", 0, api.ErrOutcomeUnknown)
			s.see("c", 2)
		}},
		{"a true conflict", "", func(s script) { s.answer(s.begin("b", "k", zero), 0, api.ErrConflict) }},
		{"a false conflict", "lost", func(s script) { s.answer(s.begin("b", "k", new(api.Position(1))), 0, api.ErrConflict) }},
		{"a missed conflict", "condition-ignored", func(s script) { s.answer(s.begin("b", "k", zero), 2, nil); s.see("b", 2) }},
		{"gone from the middle", "lost", func(s script) { s.write("b", 2, nil); s.write("c", 3, nil); s.see("c", 3) }},
		{"twice", "duplicate", func(s script) { s.see("a", 2) }},
		{"refused, then seen", "duplicate", func(s script) { s.write("b", 0, api.ErrUnavailable); s.see("b", 2) }},
		{"seen, then refused", "failed-write-appeared", func(s script) { w := s.begin("b", "k", nil); s.see("b", 2); s.answer(w, 0, api.ErrUnavailable) }},
		{"elsewhere", "moved", func(s script) { s.write("b", 2, nil); s.see("b", 3) }},
		{"before an earlier write", "real-time-order", func(s script) { s.write("b", 3, nil); s.write("c", 2, nil); s.see("c", 2); s.see("b", 3) }},
		{"followed backwards", "disorder", func(s script) {
			b, c := s.begin("b", "k", nil), s.begin("c", "other", nil)
			s.see("b", 3)
			s.follow(entry{2, "other", "c"})
			s.answer(b, 3, nil)
			s.answer(c, 2, nil)
		}},
		{"a stale read", "stale-read", func(s script) { s.read("k", s.known("k"), entry{}, nil) }},
		{"a read of what is gone", "lost", func(s script) { s.read("k", s.known("k"), entry{Position: 2}, nil) }},
		{"another log at the end", "log-changed", func(s script) { s.finish(fold{}) }},
		{"the same rows", "", func(s script) {
			s.compare("wrong-projection", map[string]fold{"0": {1, 2}}, map[string]fold{"0": {1, 2}})
		}},
		{"a wrong row", "wrong-projection", func(s script) {
			s.compare("wrong-projection", map[string]fold{"0": {1, 3}}, map[string]fold{"0": {1, 2}})
		}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := script{newStreamChecker()}
			s.write("a", 1, nil)
			s.see("a", 1)
			tc.steps(s)
			s.finish(s.log)
			found := s.take().Anomalies
			if names := slices.Compact(namesIn(found, func(a anomaly) string { return a.Name })); strings.Join(names, " ") != tc.want {
				t.Errorf("found %v, want %q", found, tc.want)
			}
		})
	}
}

func TestTheStreamCheckerForgetsWhatItHasJudged(t *testing.T) {
	s := script{newStreamChecker()}
	for i := range api.Position(1000) {
		s.write(fmt.Sprint("refused", i), 0, api.ErrUnavailable)
		s.write(fmt.Sprint(i), i+1, nil)
		s.see(fmt.Sprint(i), i+1)
	}
	if got := s.take(); len(s.open) != 0 || got.Operations[ok] != 1000 || got.Operations[failed] != 1000 || got.Anomalies != nil {
		t.Errorf("%d writes are open, with the tally %v", len(s.open), got)
	}
}

func TestAVerdictHasTheTalliesOperationsAndAnomalies(t *testing.T) {
	part := did(tallyKind, tally{Operations: map[outcome]int{ok: 7}, Anomalies: []anomaly{{Name: "lost"}}})
	v := checkHistory(plan{}, record(t, t.TempDir(), []line{part, part}), "")
	if v.Operations[ok] != 14 || len(v.Anomalies) != 2 || v.Anomalies[0].Name != "lost" {
		t.Errorf("the verdict is %+v", v)
	}
}
