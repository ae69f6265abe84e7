package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/logd/logd/fsm"
)

const lastRelease = "334e823"

// What a run can use while its cluster is in the last release's format.
var (
	releasedWorkloads = []string{"log", "register", "lease", "bank", "projection", "queue", "ordered-queue", "compaction", "retention", "outbox", "flood"}
	upgradeFaults     = []string{"kill", "kill-all", "pause", "power-loss", "isolate", "bridge", "sever", "drop-replies", "repeat-requests", "transfer"}
)

// asUpgrade returns the part of a plan that suits a rolling upgrade.
func (p plan) asUpgrade() plan {
	only := func(names, allowed []string) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !slices.Contains(allowed, name) })
	}
	p.Workloads, p.Faults = only(p.Workloads, releasedWorkloads), only(p.Faults, upgradeFaults)
	if p.RaftLog == "segments" {
		p.RaftLog = "pebble" // A node converts it after the upgrade.
	}
	return p
}

// buildLastRelease builds logd from the repository's history.
func buildLastRelease(ctx context.Context, scratch string) (string, error) {
	root, err := moduleDir(logdModule)
	if err != nil {
		return "", err
	}
	source, binary := filepath.Join(scratch, "release"), filepath.Join(scratch, "logd-"+lastRelease)
	err = errors.Join(
		command("git", "-C", root, "archive", "--prefix", "release/", "--output", source+".tar", lastRelease),
		command("tar", "-C", scratch, "-xf", source+".tar"),
	)
	if err != nil {
		return "", fmt.Errorf("an upgrade needs a history that holds %s: %w", lastRelease, err)
	}
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-tags", "faults", "-o", binary, "./cmd/logd")
	cmd.Dir = source
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", lastRelease, err, out)
	}
	return binary, nil
}

// upgradeUnderFaults injects the plan's faults before and after each node's upgrade. It
// reports whether all were undone, and the cluster has adopted the new format. The consumers
// start only then, as nodes are upgraded before their programs.
func (p *process) upgradeUnderFaults(ctx context.Context) bool {
	for _, node := range p.others() {
		if !p.injectFaults(ctx) {
			return false
		}
		p.rest(ctx)
		err := p.record(upgradeKind, node.Name, nil, func() error {
			stopped := node.Stop()
			p.beginRecovery(ctx, "upgrade")
			node.Program = p.logd
			return errors.Join(stopped, node.Start())
		})
		if err != nil {
			return false
		}
	}
	return p.injectFaults(ctx) && p.record(upgradeKind, "", nil, func() error {
		return eventually(ctx, recoveryLimit, func(ctx context.Context) error {
			status, err := p.direct.ClusterStatus(ctx)
			if err == nil && status.FeatureVersion != fsm.Features {
				err = fmt.Errorf("the cluster still uses format %d", status.FeatureVersion)
			}
			return err
		})
	}) == nil && p.record(upgradeKind, "consumers", nil, p.startConsumers) == nil
}
