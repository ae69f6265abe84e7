//go:build !faults

package engine

import "github.com/logd/logd/internal/cluster/replica"

// withFaults does nothing, except in a build for the fault tests.
func withFaults(cfg replica.Config, machine replica.Machine) (replica.Config, replica.Machine) {
	return cfg, machine
}
