package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/logd/logd/internal/archive/bucket/buckettest"
)

// faultKind is something that can go wrong. inject returns once it has healed.
type faultKind struct {
	name   string
	inject func(*fault)
	// wipes says that a node loses its data.
	needsPeers, needsArchive, wipes bool
}

var faultKinds = []faultKind{
	{name: "partition", inject: (*fault).partition},
	{name: "cut-link", inject: (*fault).cutLink, needsPeers: true},
	{name: "one-way-loss", inject: (*fault).loseOneWay},
	{name: "delay", inject: (*fault).delay},
	{name: "reset-connections", inject: (*fault).resetConnections},
	{name: "restart", inject: (*fault).restart},
	{name: "kill", inject: (*fault).kill},
	{name: "power-loss", inject: (*fault).losePowerEverywhere},
	{name: "torn-write", inject: (*fault).tearWrite},
	{name: "crash-at-step", inject: (*fault).crashAtStep},
	{name: "failed-write", inject: (*fault).failWrite},
	{name: "slow-disk", inject: (*fault).slowDisk},
	{name: "full-disk", inject: (*fault).fillDisk},
	{name: "clock-jump", inject: (*fault).jumpClock},
	{name: "transfer", inject: (*fault).transfer, needsPeers: true},
	{name: "replace", inject: (*fault).replace, needsPeers: true, wipes: true},
	{name: "remove-and-join", inject: (*fault).removeAndJoin, needsPeers: true, wipes: true},
	{name: "purge", inject: (*fault).purge},
	{name: "consumer-crash", inject: (*fault).crashConsumer},
	{name: "consumer-stall", inject: (*fault).stallConsumer},
	{name: "bucket-outage", inject: (*fault).breakBucket, needsArchive: true},
}

func kindOf(name string) faultKind {
	return faultKinds[slices.IndexFunc(faultKinds, func(k faultKind) bool { return k.name == name })]
}

func faultNames() (names []string) {
	for _, kind := range faultKinds {
		names = append(names, kind.name)
	}
	return append(names, restoreFault)
}

// fault is one that is being injected.
type fault struct {
	*era
	plannedFault
	random *rand.Rand
}

// happened counts the fault, and adds it to the timeline.
func (f *fault) happened(format string, args ...any) {
	f.note("%s: %s", f.Name, fmt.Sprintf(format, args...))
	f.record(func(v *verdict) { v.Faults.add(f.Name, 1) })
}

// lastThen lets the fault last, and then calls the functions that heal it.
func (f *fault) lastThen(heal ...func()) {
	time.Sleep(f.Length)
	for _, h := range heal {
		h()
	}
	f.note("%s heals", f.Name)
}

// victims returns the nodes in a random order, in which the leader is often first.
func (f *fault) victims() []*node {
	nodes := slices.Clone(f.nodes)
	f.random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	if leaderFirst := f.random.IntN(3) == 0; leaderFirst {
		leader := max(slices.IndexFunc(nodes, (*node).leads), 0)
		nodes[0], nodes[leader] = nodes[leader], nodes[0]
	}
	return nodes
}

// someVictims returns mostly one node, and otherwise any number.
func (f *fault) someVictims() []*node {
	return f.victims()[:pick(f.random, 1, 1, 1+f.random.IntN(len(f.nodes)))]
}

func names(nodes []*node) (names []string) {
	for _, n := range nodes {
		names = append(names, n.name)
	}
	return names
}

// sides splits the hosts, with at most half of the nodes on the first side. The operator's is on
// neither, so a deposed leader still gets calls.
func (f *fault) sides() (few, rest []string) {
	nodes := names(f.victims())
	size := 1 + f.random.IntN(max(len(nodes)/2, 1))
	few, rest = slices.Clone(nodes[:size]), nodes[size:]
	for _, host := range append(slices.Clone(clientHosts), f.consumers[0].name, f.consumers[1].name) {
		switch f.random.IntN(3) {
		case 0:
			few = append(few, host)
		case 1:
			rest = append(rest, host)
		}
	}
	return few, rest
}

// between applies a fault to each link from one side to the other.
func between(from, to []string, apply func(from, to string) (heal func())) (heal []func()) {
	for _, a := range from {
		for _, b := range to {
			heal = append(heal, apply(a, b))
		}
	}
	return heal
}

func (f *fault) cutBothWays(a, b []string) {
	f.happened("%v from %v", a, b)
	f.lastThen(append(between(a, b, f.network.Cut), between(b, a, f.network.Cut)...)...)
}

func (f *fault) partition() { f.cutBothWays(f.sides()) }

func (f *fault) cutLink() {
	nodes := names(f.victims())
	f.cutBothWays(nodes[:1], nodes[1:2])
}

func (f *fault) direction() (from, to []string) {
	if from, to = f.sides(); f.random.IntN(2) == 0 {
		return to, from
	}
	return from, to
}

func (f *fault) loseOneWay() {
	from, to := f.direction()
	f.happened("from %v to %v", from, to)
	f.lastThen(between(from, to, f.network.Cut)...)
}

func (f *fault) delay() {
	from, to := f.direction()
	d := upTo(f.random, pick(f.random, 50*time.Millisecond, time.Second))
	f.happened("%v from %v to %v", d, from, to)
	f.lastThen(between(from, to, func(a, b string) func() { return f.network.Delay(a, b, d) })...)
}

// resetConnections strikes while a node syncs, so that replies are lost.
func (f *fault) resetConnections() {
	n := f.victims()[0]
	f.atDiskOp(n, isSync, func(*process, string) error {
		f.happened("of %s", n.name)
		f.network.Reset(n.name)
		return nil
	})
}

func (f *fault) jumpClock() {
	nodes := f.someVictims()
	offset := upTo(f.random, pick(f.random, 8*time.Second, 5*time.Minute, 3*time.Hour))
	offset = pick(f.random, offset, -offset)
	f.happened("%v on %v", offset, names(nodes))
	move := func(by time.Duration) {
		for _, n := range nodes {
			n.clockOffset.Add(int64(by))
		}
	}
	move(offset)
	f.lastThen(func() { move(-offset) })
}

func (f *fault) crashConsumer() {
	h, how := pick(f.random, f.consumers...), pick(f.random, byKill, byPowerLoss, byRequest)
	f.happened("%s by %s", h.name, how)
	h.restart(how)
}

func (f *fault) stallConsumer() {
	h, cutOff := pick(f.random, f.consumers...), f.random.IntN(2) == 0
	heal := []func(){func() { h.stalls.Add(-1) }}
	if h.stalls.Add(1); cutOff { // Then it also loses its leases.
		heal = append(heal, between([]string{h.name}, names(f.nodes), f.network.Cut)...)
	}
	f.happened("%s, cut off: %t", h.name, cutOff)
	f.lastThen(heal...)
}

func (f *fault) breakBucket() {
	rules := map[string]buckettest.Rule{
		"refuses":       buckettest.Always(buckettest.Fault{Err: buckettest.ErrInjected}),
		"loses replies": buckettest.Always(buckettest.Fault{Err: buckettest.ErrInjected, Late: true}),
		"is slow":       buckettest.Always(buckettest.Fault{Delay: f.Length}),
		"is erratic":    buckettest.Random(f.random.Uint64(), 2),
	}
	how := pick(f.random, "refuses", "loses replies", "is slow", "is erratic")
	f.happened("it %s", how)
	f.bucket.Set(rules[how])
	f.lastThen(func() { f.bucket.Set(nil) })
}
