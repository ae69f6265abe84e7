package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/logd/logd/api"
)

// anomaly is a broken promise.
type anomaly struct {
	Name   string        `json:"name"`
	Kind   string        `json:"kind"`
	At     time.Duration `json:"at"`
	Detail string        `json:"detail"`
}

func (a anomaly) String() string {
	return fmt.Sprintf("%s in %s at %v: %s", a.Name, a.Kind, a.At.Round(time.Millisecond), a.Detail)
}

// checker gathers what is wrong with a history.
type checker struct {
	history   history
	anomalies []anomaly
	// dir, if set, takes the pictures of histories that are not linearizable.
	dir string
}

func (c *checker) report(name string, o op, format string, args ...any) {
	detail := fmt.Sprintf(format, args...)
	if o.Process != "" {
		detail += fmt.Sprintf(" (%s)", strings.TrimSpace(o.Process+" "+o.Node))
	}
	c.anomalies = append(c.anomalies, anomaly{Name: name, Kind: o.Kind, At: o.Call, Detail: detail})
}

// verdict is the result of a run. It depends on the plan and the history alone.
type verdict struct {
	Operations map[outcome]int `json:"operations"`
	// Load has those of them that ended during the time under faults.
	Load load `json:"load"`
	// Faults counts those that fired, by kind.
	Faults map[string]int `json:"faults"`
	// Recoveries has one for each round of faults, in order.
	Recoveries []recovery `json:"recoveries"`
	// Stalled is how long in all the suite itself got no processor.
	Stalled   time.Duration `json:"stalled,omitzero"`
	Anomalies []anomaly     `json:"anomalies"`
	// Shortfalls say why the run proves too little.
	Shortfalls []string `json:"shortfalls"`
}

func (v *verdict) passed() bool { return len(v.Anomalies) == 0 && len(v.Shortfalls) == 0 }

func (v *verdict) slowRecoveries() []recovery {
	return slices.DeleteFunc(slices.Clone(v.Recoveries), func(r recovery) bool { return !r.slow() })
}

// lastRecovery returns how long the recovery from the last fault took, if it finished.
func (v *verdict) lastRecovery() (took time.Duration, finished bool) {
	if len(v.Recoveries) == 0 {
		return 0, false
	}
	last := v.Recoveries[len(v.Recoveries)-1]
	return last.Took, last.Finished
}

func checkHistory(p plan, h history, dir string) verdict {
	v := verdict{Operations: map[outcome]int{}, Faults: map[string]int{}}
	var underFaults op
	if i := slices.IndexFunc(h, func(o op) bool { return o.Kind == underFaultsKind }); i >= 0 {
		underFaults = h[i]
	}
	v.Load.Time = underFaults.Return - underFaults.Call
	count := func(o op, operations map[outcome]int) {
		if addCounts(v.Operations, operations); underFaults.Call < o.Return && o.Return <= underFaults.Return {
			v.Load.add(operations)
		}
	}
	successes := map[string]int{}
	for _, o := range h {
		if o.Outcome == ok {
			successes[o.Kind]++
		}
		switch name, isFault := strings.CutPrefix(o.Kind, faultPrefix); {
		case isFault && o.Outcome == ok:
			v.Faults[name]++
		case o.Kind == stallKind:
			v.Stalled += o.Return - o.Call
		case !isFault && !strings.HasPrefix(o.Kind, suitePrefix):
			count(o, map[outcome]int{o.Outcome: 1})
		}
	}
	for _, name := range p.Faults {
		if v.Faults[name] == 0 {
			v.Shortfalls = append(v.Shortfalls, "the fault "+name+" never fired")
		}
	}

	c := &checker{history: h, dir: dir}
	for _, t := range opsOf[tally](c, ok, tallyKind) {
		count(t.op, t.v.Operations)
		for _, a := range t.v.Anomalies {
			c.report(a.Name, t.op, "%s", a.Detail)
		}
	}
	v.Recoveries = recoveriesOf(c)
	checkCluster(c)
	// The final reads need a cluster that has recovered.
	if successes[recoverKind] > 0 {
		for _, w := range p.workloads() {
			w.check(c)
			v.Shortfalls = append(v.Shortfalls, w.shortfalls(func(kind string) int { return successes[kind] })...)
		}
	}
	slices.Sort(v.Shortfalls)
	v.Anomalies = c.anomalies
	return v
}

const suitePrefix = "suite."

const (
	stallKind    = "suite.stall"
	recoveryKind = "suite.recovery"
	// underFaultsKind spans all the rounds of faults, with the rests between them.
	underFaultsKind = "suite.under-faults"
	// tallyKind stands for operations that were checked as they happened.
	tallyKind = "suite.tally"
)

// The operations of the run itself. Each that fails is an anomaly.
const (
	recoverKind = "cluster.recover"
	verifyKind  = "cluster.verify"
	settleKind  = "cluster.settle"
	// exitKind is a process that ended or panicked without cause.
	exitKind = "cluster.exit"
	// repairKind is the undoing of a fault, recorded only if it fails.
	repairKind = "cluster.repair"
	// upgradeKind is one node's upgrade, or the cluster's adoption of the new format.
	upgradeKind = "cluster.upgrade"
)

func checkCluster(c *checker) {
	names := map[string]string{
		recoverKind: "no-recovery", verifyKind: "replicas-differ", settleKind: "never-settled",
		exitKind: "crash", repairKind: "no-recovery", upgradeKind: "no-upgrade",
	}
	for _, o := range c.history {
		if name := names[o.Kind]; name != "" && o.Outcome != ok {
			c.report(name, o, "%s", o.Error)
		} else if o.Code == api.ErrInvalid && !strings.HasPrefix(o.Kind, faultPrefix) {
			// Otherwise a route that refused everything would pass, because other routes succeed.
			c.report("invalid", o, "%s", o.Error)
		}
	}
	if len(c.anomalies) == 0 && !slices.ContainsFunc(c.history, func(o op) bool { return o.Kind == verifyKind }) {
		c.report("no-final-read", op{Kind: verifyKind}, "the run ended before the replicas were compared")
	}
}
