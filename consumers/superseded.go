package consumers

import (
	"fmt"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/store"
)

// Sighting is an instance that asked for records, and is no member: one of another
// version or, while there are such, a queue's worker.
type Sighting struct {
	Instance string        `json:"instance,omitzero"`
	Version  int           `json:"version,omitzero"`
	Until    store.Elapsed `json:"until"`
}

func (c *Consumer) superseded(s Sighting) bool { return c.CheckVersion(s.Version) != nil }

// NeedsSighting reports whether [Consumer.Sight] would tell the report anything new.
func (c *Consumer) NeedsSighting(now store.Elapsed, instance string, version int) bool {
	if c.CheckVersion(version) == nil && (!c.IsQueue() || !slices.ContainsFunc(c.Sightings, c.superseded)) {
		return false
	}
	fresh, known := 0, false
	for _, s := range c.Sightings {
		if s.Version == version && s.Until > now.Add(sightingTTL/2) {
			fresh, known = fresh+1, known || s.Instance == instance
		}
	}
	return !known && fresh < keptSightings/2
}

// Sight notes an instance for sightingTTL.
func (c *Consumer) Sight(env *Env, instance string, version int) {
	c.forgetSightings(func(s Sighting) bool { return s.Instance == instance && s.Version == version })
	c.Sightings = keepLast(c.Sightings, Sighting{instance, version, env.Now.Add(sightingTTL)}, keptSightings)
}

func (c *Consumer) forgetSightings(match func(Sighting) bool) {
	if slices.ContainsFunc(c.Sightings, match) {
		c.Sightings = slices.DeleteFunc(slices.Clone(c.Sightings), match)
	}
}

// DescribeVersions adds to c's report what there is to say of other versions.
func (cat *Catalog) DescribeVersions(env *Env, c *Consumer, r *api.Report) {
	var others api.Superseded
	current := len(c.Group.Instances) > 0 || r.Queue != nil && r.Queue.InFlight > 0
	for _, s := range c.Sightings {
		if c.superseded(s) {
			others.Version, others.Instances = max(others.Version, s.Version), others.Instances+1
		} else if c.IsQueue() {
			current = true
		}
	}
	if old := cat.Outgoing(c); old != nil && len(old.Group.Instances) > 0 {
		others.Version, others.Instances = max(others.Version, old.Settings.Version), others.Instances+len(old.Group.Instances)
		if old.Halt(env) == nil {
			r.Rebuild.ServingVersion = old.Settings.Version
		}
	}
	if others.Instances == 0 {
		return
	}
	if !current {
		others.Command = fmt.Sprintf("logd consumer rebuild %s --to-version %d", c.Key, others.Version)
	}
	r.Superseded = &others
}
