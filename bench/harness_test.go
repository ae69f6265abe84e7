package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/sys/child"
	"github.com/logd/logd/internal/sys/wait"
	"github.com/logd/logd/internal/testkit"
)

func testHarness(t *testing.T) *harness {
	return &harness{options: options{rounds: 3}, ctx: t.Context(), dir: t.TempDir()}
}

func TestStatistics(t *testing.T) {
	hundred := make([]float64, 100)
	for i := range hundred {
		hundred[i] = float64(100 - i)
	}
	got := []float64{
		median([]float64{7}), median([]float64{9, 1, 4}), median([]float64{8, 1, 2, 4}),
		quantile(hundred, 0), quantile(hundred, 0.99), quantile(hundred, 1), quantile([]float64{3, 5}, 0.99),
		worstOf("", "", []float64{2, 6, 3}).Value,
	}
	if want := []float64{7, 4, 3, 1, 99, 100, 5, 6}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOneMissedTargetIsAMiss(t *testing.T) {
	two := single("figure", "ms", 2)
	if r := report(two, two.atMost(2), two.atLeast(2), two.under(3)); !r.Met {
		t.Errorf("missed: %+v", r)
	}
	for _, missed := range []figure{two.under(2), two.atMost(1), two.atLeast(3)} {
		var table strings.Builder
		r := report(two.under(3), missed)
		if err := printRows(&table, r); err != nil || r.Met || strings.Count(table.String(), "MISSED") != 1 {
			t.Errorf("2 %s gave met=%v, error %v and\n%s", missed.Target, r.Met, err, &table)
		}
	}
}

func TestRecordsAreJSONOfOneSizeOverAllKeys(t *testing.T) {
	used := map[string]bool{}
	for i, d := range append(records(0, 200_000), records(999_999_000, 1000)...) {
		if len(d.Value) != valueBytes || i%10 == 0 && !json.Valid(d.Value) {
			t.Fatalf("%d bytes: %s", len(d.Value), d.Value)
		}
		used[d.Key] = true
	}
	if len(used) != keyCount {
		t.Errorf("%d keys are used", len(used))
	}
}

func TestReadingBackFindsEveryKindOfDamage(t *testing.T) {
	type drafts = []api.Draft
	for name, damage := range map[string]func(drafts) drafts{
		"":           func(d drafts) drafts { return d },
		"lost":       func(d drafts) drafts { return slices.Delete(d, 4, 5) },
		"doubled":    func(d drafts) drafts { d[4] = d[3]; return d },
		"changed":    func(d drafts) drafts { d[4].Value[200] ^= 1; return d },
		"cut":        func(d drafts) drafts { d[4].Value = nil; return d },
		"other key":  func(d drafts) drafts { d[4].Key += "x"; return d },
		"never sent": func(d drafts) drafts { d[4] = records(10, 1)[0]; return d },
	} {
		var errs []error
		var events bytes.Buffer
		verifier := newVerifier(10)
		for _, d := range damage(records(0, 10)) {
			errs = append(errs, verifier.add(d.Key, d.Value))
			fmt.Fprintf(&events, "event: progress\ndata: {}\n\nevent: record\nid: x\ndata: {\"key\":%q,\"value\":%s}\n\n", d.Key, d.Value)
		}
		if err := errors.Join(append(errs, verifier.expect(10))...); (err == nil) != (name == "") {
			t.Errorf("%q: the verifier said %v", name, err)
		}
		if err := expectEvents(&events, records(0, 10)); (err == nil) != (name == "") {
			t.Errorf("%q: the follower said %v", name, err)
		}
	}
}

func TestAComparisonAlternatesAndTakesThePeersBestMode(t *testing.T) {
	var order []string
	scripted := func(name string, samples ...float64) trial {
		return func(*harness) (next float64, _ error) {
			order, next, samples = append(order, name), samples[0], samples[1:]
			return next, nil
		}
	}
	mode := func(synced, unsynced trial) peerMode {
		return peerMode{trial: func(h *harness, sync bool) (float64, error) {
			return map[bool]trial{true: synced, false: unsynced}[sync](h)
		}}
	}
	r, err := comparison{logd: scripted("L", 90, 500, 60), target: 2.5, unsyncedTarget: 1.5, modes: []peerMode{
		mode(scripted("a", 10, 99, 20), scripted("A", 70, 70, 70)),
		mode(scripted("b", 30, 31, 29), scripted("B", 40, 40, 40)),
	}}.run(testHarness(t))
	if err != nil {
		t.Fatal(err)
	}
	if r.Logd != 90 || *r.Peer != 30 || *r.Ratio != 3 || r.Met {
		t.Errorf("logd %v, peer %v, ratio %v, met %v; want 90, 30, 3 and a miss against 70", r.Logd, *r.Peer, *r.Ratio, r.Met)
	}
	if got, want := strings.Join(order, ""), "LabAB"+"abABL"+"ABLab"; got != want {
		t.Errorf("ran %s, want %s", got, want)
	}
}

func TestAStallIsChargedToEveryRequestThatItDelays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		resumes := time.Now().Add(3 * time.Second) // Long enough to fill maxPending.
		timings, err := runIsolated(testHarness(t), time.Minute, func(h *harness) ([]timing, error) {
			stalled := func(ctx context.Context, _ []api.Draft) error { return wait.For(ctx, time.Until(resumes)) }
			stop := new(source).pace(h, stalled, 1, time.Millisecond)
			time.Sleep(4*time.Second - time.Microsecond)
			return stop(), nil
		})
		if err != nil || len(timings) != 4000 {
			t.Fatalf("%d requests, error %v", len(timings), err)
		}
		for _, request := range timings {
			if want := max(resumes.Sub(request.due), 0); request.took != want {
				t.Fatalf("a request took %v, want %v", request.took, want)
			}
		}
	})
}

func TestAFailureInTheBackgroundFailsTheRunAndLeavesNothing(t *testing.T) {
	root, broken := testHarness(t), errors.New("broken")
	sleeper := child.Command("sleep", "600")
	_, err := runIsolated(root, time.Minute, func(h *harness) (int, error) {
		_, err := h.start("sleeper", sleeper)
		h.background(func(context.Context) error { return broken })
		<-h.ctx.Done()
		return 0, err
	})
	if left, _ := os.ReadDir(root.dir); !errors.Is(err, broken) || len(left) > 0 || sleeper.ProcessState == nil {
		t.Errorf("error %v, files %v, child %v", err, left, sleeper.ProcessState)
	}
}

func TestALatencyRatioIsAboveOneWhenLogdIsQuicker(t *testing.T) {
	fixed := func(value float64) trial { return func(*harness) (float64, error) { return value, nil } }
	mode := func(value float64) peerMode {
		return peerMode{trial: func(*harness, bool) (float64, error) { return value, nil }}
	}
	r, err := comparison{
		latency: true, target: 1, logd: fixed(2), others: []contender{{trial: fixed(1)}}, modes: []peerMode{mode(9), mode(3)},
	}.run(testHarness(t))
	if err != nil || r.Logd != 2 || *r.Peer != 3 || *r.Ratio != 1.5 || !r.Met {
		t.Fatalf("got %+v, %v; want 2 against 3", r, err)
	}
}

func TestADigestTellsOtherRecordsButNotAnotherOrder(t *testing.T) {
	sum := func(drafts ...api.Draft) (d digest) {
		for _, draft := range drafts {
			d.add(draft.Key, draft.Value)
		}
		return d
	}
	d := records(0, 3)
	want := sum(d[0], d[1])
	swapped := sum(api.Draft{Key: d[0].Key, Value: d[1].Value}, api.Draft{Key: d[1].Key, Value: d[0].Value})
	if sum(d[1], d[0]) != want || slices.Contains([]digest{sum(d[0]), sum(d[0], d[0]), sum(d[0], d[2]), swapped}, want) {
		t.Fatal("the digest does not depend on exactly the set of records")
	}
}

func TestOnlyThePeersBestModesAreMeasuredInFull(t *testing.T) {
	fullRuns := map[float64]int{}
	var modes []peerMode
	for _, rate := range []float64{10, 40, 20, 30} {
		modes = append(modes, peerMode{fmt.Sprint(rate), func(h *harness, _ bool) (float64, error) {
			if !h.screening {
				fullRuns[rate]++
			}
			return rate, nil
		}})
	}
	r := testkit.Must(comparison{logd: func(*harness) (float64, error) { return 80, nil }, modes: modes}.run(testHarness(t)))
	if *r.Ratio != 2 || !maps.Equal(fullRuns, map[float64]int{40: 6, 30: 6}) {
		t.Errorf("the ratio is %v, after these full runs: %v", *r.Ratio, fullRuns)
	}
}

func TestABacklogGrowsUntilItsRunIsLongEnough(t *testing.T) {
	h := testHarness(t)
	var last time.Duration
	rate := testkit.Must(drainRate(func(_ *harness, backlog int64) (time.Duration, error) {
		last = time.Duration(backlog) * time.Microsecond
		return last, nil
	})(h))
	if math.Round(rate) != 1e6 || last < 5*time.Second || last > 10*time.Second {
		t.Errorf("the rate is %v, from a run of %v", rate, last)
	}
}
