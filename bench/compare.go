package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A trial starts a fresh cluster, measures one figure, and checks what it wrote.
type trial func(*harness) (float64, error)

// comparison sets logd beside the peer on one figure.
type comparison struct {
	unit string
	// latency says that less is better. Ratios are then the peer's figure over logd's.
	latency bool
	// name says how logd is set up, where that is not its default.
	name string
	logd trial
	// others are further set-ups of logd, which are shown and not judged.
	others []contender
	// modes are the ways in which the peer can do the work. The best one counts.
	modes []peerMode
	// target is logd's advantage over the synced peer, and unsyncedTarget, if there
	// is one, over the peer's default.
	target, unsyncedTarget float64
}

type peerMode struct {
	name  string
	trial func(h *harness, synced bool) (float64, error)
}

type contender struct {
	name    string
	trial   trial
	samples []float64
}

// finalists is how many of the peer's modes are measured in full. With two, a mode
// that was unlucky in its brief run can still turn out to be the best.
const finalists = 2

func (c comparison) run(h *harness) (result, error) {
	durabilities := []string{"synced", "unsynced"}
	contenders := append([]contender{{name: cmp.Or(c.name, "logd"), trial: c.logd}}, c.others...)
	own := len(contenders)
	var screened []figure
	for _, durability := range durabilities {
		best, figures, err := c.screen(h, durability)
		if err != nil {
			return result{}, err
		}
		contenders, screened = append(contenders, best...), append(screened, figures...)
	}
	all, err := alternate(h, c.unit, contenders)
	if err != nil {
		return result{}, err
	}
	var bests, ratios []figure
	for i, modes := range slices.Collect(slices.Chunk(all[own:], len(all[own:])/len(durabilities))) {
		best := slices.MinFunc(modes, c.betterFirst)
		ratio := ratioOf("logd over the best "+durabilities[i]+" mode", all[0], best)
		if c.latency {
			ratio = ratioOf("the best "+durabilities[i]+" mode over logd", best, all[0])
		}
		if target := []float64{c.target, c.unsyncedTarget}[i]; target > 0 {
			ratio = ratio.atLeast(target)
		}
		bests, ratios = append(bests, best), append(ratios, ratio)
	}
	r := report(slices.Concat(all, screened, ratios)...).withPeer(bests[0], ratios[0])
	r.UnsyncedPeer = &bests[1].Value
	return r, nil
}

// screen runs each of the peer's modes briefly, and returns the finalists with the
// figures of those runs. A quick run takes the first mode.
func (c comparison) screen(h *harness, durability string) ([]contender, []figure, error) {
	var modes []contender
	for _, mode := range c.modes {
		modes = append(modes, contender{
			name:  "JetStream " + durability + ", " + mode.name,
			trial: func(h *harness) (float64, error) { return mode.trial(h, durability == "synced") },
		})
	}
	if h.quick {
		return modes[:1], nil, nil
	}
	if len(modes) <= finalists {
		return modes, nil, nil
	}
	brief := &harness{options: options{rounds: 1, screening: true}, ctx: h.ctx, dir: h.dir}
	figures, err := alternate(brief, c.unit, slices.Clone(modes))
	if err != nil {
		return nil, nil, err
	}
	slices.SortStableFunc(figures, c.betterFirst)
	var best []contender
	for i, f := range figures {
		if i < finalists {
			best = append(best, modes[slices.IndexFunc(modes, func(m contender) bool { return m.name == f.Name })])
		}
		figures[i].Name = "brief: " + strings.TrimPrefix(f.Name, "JetStream ")
	}
	return best, figures, nil
}

func (c comparison) betterFirst(a, b figure) int {
	if c.latency {
		return byValue(a, b)
	}
	return byValue(b, a)
}

// drainRate is a trial that times how long drain takes over a backlog of some size, a
// multiple of batchRecords. It sizes the backlog by the rate of the run before, and runs
// again with a larger one until the run lasts long enough.
func drainRate(drain func(h *harness, backlog int64) (time.Duration, error)) trial {
	const margin = 1.3
	rate := 4000.0
	return func(h *harness) (float64, error) {
		for {
			backlog := int64(margin*rate*h.runLength().Seconds()) / batchRecords * batchRecords
			took, err := runIsolated(h, roundTimeout, func(h *harness) (time.Duration, error) { return drain(h, backlog) })
			if err != nil {
				return 0, err
			}
			if rate = float64(backlog) / took.Seconds(); took >= h.runLength() || h.quick {
				return rate, nil
			}
		}
	}
}

// drainMode is [drainRate] for a mode of the peer.
func drainMode(name string, drain func(h *harness, synced bool, backlog int64) (time.Duration, error)) peerMode {
	trials := map[bool]trial{}
	for _, synced := range []bool{true, false} {
		trials[synced] = drainRate(func(h *harness, backlog int64) (time.Duration, error) { return drain(h, synced, backlog) })
	}
	return peerMode{name, func(h *harness, synced bool) (float64, error) { return trials[synced](h) }}
}

func byValue(a, b figure) int { return cmp.Compare(a.Value, b.Value) }

func (r result) withPeer(peer, ratio figure) result {
	r.Peer, r.Ratio = &peer.Value, &ratio.Value
	return r
}

// alternate runs every contender once in each round, one at a time. Each round
// begins at another, so that a drift in the machine's speed favours none. It
// returns the median of each.
func alternate(h *harness, unit string, contenders []contender) (medians []figure, _ error) {
	for round := range h.rounds {
		for i := range contenders {
			c := &contenders[(i+round*len(contenders)/h.rounds)%len(contenders)]
			value, err := runIsolated(h, roundTimeout, c.trial)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			c.samples = append(c.samples, value)
		}
	}
	for _, c := range contenders {
		medians = append(medians, medianOf(c.name, unit, c.samples))
	}
	return medians, nil
}
