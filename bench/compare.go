package main

import (
	"cmp"
	"fmt"
	"slices"
)

// A trial starts a fresh cluster, measures one figure, and checks what it wrote.
type trial func(*harness) (float64, error)

// comparison sets logd beside the peer on a figure of which more is better.
type comparison struct {
	unit string
	logd trial
	// modes are the ways in which the peer can do the work. The best one counts.
	modes []peerMode
	// target is logd's figure over the synced peer's, and unsyncedTarget, if there
	// is one, over that of the peer's default.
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
	contenders := []contender{{name: "logd", trial: c.logd}}
	for _, mode := range c.modes {
		contenders = append(contenders,
			contender{name: "JetStream synced, " + mode.name, trial: func(h *harness) (float64, error) { return mode.trial(h, true) }},
			contender{name: "JetStream unsynced, " + mode.name, trial: func(h *harness) (float64, error) { return mode.trial(h, false) }})
	}
	if err := alternate(h, contenders); err != nil {
		return result{}, err
	}
	logd := medianOf("logd", c.unit, contenders[0].samples)
	var synced, unsynced []figure
	for pair := range slices.Chunk(contenders[1:], 2) {
		synced = append(synced, medianOf(pair[0].name, c.unit, pair[0].samples))
		unsynced = append(unsynced, medianOf(pair[1].name, c.unit, pair[1].samples))
	}
	byValue := func(a, b figure) int { return cmp.Compare(a.Value, b.Value) }
	peer := slices.MaxFunc(synced, byValue)
	ratio := ratioOf("logd over the best synced mode", logd, peer).atLeast(c.target)
	unsyncedRatio := ratioOf("logd over the best unsynced mode", logd, slices.MaxFunc(unsynced, byValue))
	if c.unsyncedTarget > 0 {
		unsyncedRatio = unsyncedRatio.atLeast(c.unsyncedTarget)
	}
	r := report(slices.Concat([]figure{logd}, synced, unsynced, []figure{ratio, unsyncedRatio})...)
	r.Peer, r.Ratio = &peer.Value, &ratio.Value
	return r, nil
}

// alternate runs every contender once in each round, one at a time. Each round
// begins at another, so that a drift in the machine's speed favours none.
func alternate(h *harness, contenders []contender) error {
	for round := range h.rounds {
		for i := range contenders {
			c := &contenders[(i+round*len(contenders)/h.rounds)%len(contenders)]
			value, err := within(h, roundTimeout, c.trial)
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			c.samples = append(c.samples, value)
		}
	}
	return nil
}
