package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// plan is all that a seed fixes. Each worker and each fault draws from a generator of its own, so
// that its choices do not depend on when the others run.
type plan struct {
	Seed  uint64
	Nodes int
	// Latency and SyncTime are the least that a message and a sync take.
	Latency, SyncTime time.Duration
	SnapshotBytes     int64
	Archive           bool
	// At each Tick, each of the Workers makes a few calls in a row.
	Workers int
	Tick    time.Duration
	// A restore separates each era from the next.
	Eras []eraPlan
}

// diskBytes leaves a node room for a snapshot beside its store, which grows with the workers. It is
// no larger than that, since the size of the Raft log's segments depends on it.
func (p plan) diskBytes() int64 { return 256<<20 + int64(p.Workers)*(512<<10) }

type eraPlan struct {
	Episodes []episode
	// The backup for the next era is taken during this episode.
	BackupIn int
	// Seed is for the restore that follows.
	Seed uint64
}

// episode is faults that overlap. After them the cluster must recover.
type episode struct {
	Faults []plannedFault
	Verify bool
}

type plannedFault struct {
	Name          string
	After, Length time.Duration
	Seed          uint64
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// upTo returns a duration from 0 to limit.
func upTo(random *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(limit) + 1))
}

func newRandom(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0x6c6f6764)) }

// overrides narrow what a seed may choose. The zero value leaves it free.
type overrides struct {
	faults         string // Separated by commas.
	nodes, workers int
}

func (o overrides) flags() (flags []string) {
	if o.faults != "" {
		flags = append(flags, "-faults="+o.faults)
	}
	if o.nodes != 0 {
		flags = append(flags, fmt.Sprint("-nodes=", o.nodes))
	}
	if o.workers != 0 {
		flags = append(flags, fmt.Sprint("-workers=", o.workers))
	}
	return flags
}

func newPlan(seed uint64, o overrides) plan {
	const ms = time.Millisecond
	random := newRandom(seed)
	p := plan{
		Seed: seed, Nodes: pick(random, 1, 3, 3, 3, 3, 3, 3, 5),
		Latency: pick(random, ms/10, ms/2, 3*ms), SyncTime: pick(random, ms/5, ms, 5*ms),
		SnapshotBytes: pick[int64](random, 64<<10, 256<<10, 2<<20), Archive: random.IntN(2) == 0,
		Workers: pick(random, mixedWorkers, 1000, 2500), Tick: pick(random, 400*ms, 900*ms),
	}
	p.Nodes, p.Workers = cmp.Or(o.nodes, p.Nodes), cmp.Or(o.workers, p.Workers)
	allowed := func(name string) bool { return o.faults == "" || slices.Contains(strings.Split(o.faults, ","), name) }
	var names []string
	for _, kind := range faultKinds {
		if allowed(kind.name) && (p.Nodes > 1 || !kind.needsPeers) && (p.Archive || !kind.needsArchive) {
			names = append(names, kind.name)
		}
	}
	// Half of the seeds keep a few kinds, which then meet each other far more often.
	if random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] }); random.IntN(2) == 0 {
		names = names[:min(len(names), 5)]
	}
	eras := 1
	if allowed(restoreFault) && (random.IntN(4) == 0 || o.faults != "") {
		eras = 2
	}
	for range eras {
		era := eraPlan{Episodes: make([]episode, 12/eras), Seed: random.Uint64()}
		era.BackupIn = random.IntN(len(era.Episodes))
		for i := range era.Episodes {
			era.Episodes[i] = newEpisode(random, names)
		}
		p.Eras = append(p.Eras, era)
	}
	return p
}

func newEpisode(random *rand.Rand, names []string) episode {
	e := episode{Verify: random.IntN(4) == 0}
	wipes := false
	for range min(len(names), 1) * pick(random, 1, 2, 3, 4) {
		f := plannedFault{Name: pick(random, names...), Seed: random.Uint64(), After: upTo(random, pick(random, 10*time.Millisecond, 2*time.Second))}
		f.Length = upTo(random, pick(random, time.Second, 3*time.Second, 3*time.Second, 8*time.Second))
		if kindOf(f.Name).wipes {
			if wipes { // A cluster of three cannot lose two disks.
				continue
			}
			wipes = true
		}
		e.Faults = append(e.Faults, f)
	}
	return e
}
