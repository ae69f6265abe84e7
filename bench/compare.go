package main

import (
	"cmp"
	"fmt"
	"slices"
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

func (c comparison) run(h *harness) (result, error) {
	// A quick run takes one mode, synced, unless a target refers to the peer's default.
	durabilities := []string{"synced", "unsynced"}
	if h.quick && c.unsyncedTarget == 0 {
		durabilities, c.modes = durabilities[:1], c.modes[:1]
	}
	contenders := append([]contender{{name: cmp.Or(c.name, "logd"), trial: c.logd}}, c.others...)
	own := len(contenders)
	for _, mode := range c.modes {
		for i, durability := range durabilities {
			contenders = append(contenders, contender{
				name:  "JetStream " + durability + ", " + mode.name,
				trial: func(h *harness) (float64, error) { return mode.trial(h, i == 0) },
			})
		}
	}
	all, err := alternate(h, c.unit, contenders)
	if err != nil {
		return result{}, err
	}
	figures := slices.Clone(all[:own])
	var bests, ratios []figure
	for i, durability := range durabilities {
		var modes []figure
		for mode := range slices.Chunk(all[own:], len(durabilities)) {
			modes = append(modes, mode[i])
		}
		best := slices.MaxFunc(modes, byValue)
		ratio := ratioOf("logd over the best "+durability+" mode", all[0], best)
		if c.latency {
			best = slices.MinFunc(modes, byValue)
			ratio = ratioOf("the best "+durability+" mode over logd", best, all[0])
		}
		if target := []float64{c.target, c.unsyncedTarget}[i]; target > 0 {
			ratio = ratio.atLeast(target)
		}
		figures, bests, ratios = append(figures, modes...), append(bests, best), append(ratios, ratio)
	}
	return report(append(figures, ratios...)...).withPeer(bests[0], ratios[0]), nil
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
