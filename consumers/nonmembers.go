package consumers

import (
	"fmt"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/store"
)

// NonMember is an instance that asked for records but holds no membership. It is either of a
// superseded version, or a queue's worker. Workers are recorded only while superseded ones
// exist.
type NonMember struct {
	Instance string        `json:"instance,omitzero"`
	Version  int           `json:"version,omitzero"`
	Until    store.Elapsed `json:"until"`
}

func (c *Consumer) superseded(s NonMember) bool { return c.CheckVersion(s.Version) != nil }

// ShouldNoteNonMember reports whether [Consumer.NoteNonMember] would add anything to the report.
func (c *Consumer) ShouldNoteNonMember(now store.Elapsed, instance string, version int) bool {
	if c.CheckVersion(version) == nil && (!c.IsQueue() || !slices.ContainsFunc(c.NonMembers, c.superseded)) {
		return false
	}
	fresh, known := 0, false
	for _, s := range c.NonMembers {
		if s.Version == version && s.Until > now.Add(nonMemberTTL/2) {
			fresh, known = fresh+1, known || s.Instance == instance
		}
	}
	return !known && fresh < keptNonMembers/2
}

// NoteNonMember records an instance for nonMemberTTL.
func (c *Consumer) NoteNonMember(env *Env, instance string, version int) {
	c.forgetNonMembers(func(s NonMember) bool { return s.Instance == instance && s.Version == version })
	c.NonMembers = keepLast(c.NonMembers, NonMember{instance, version, env.Now.Add(nonMemberTTL)}, keptNonMembers)
}

func (c *Consumer) forgetNonMembers(match func(NonMember) bool) {
	if slices.ContainsFunc(c.NonMembers, match) {
		c.NonMembers = slices.DeleteFunc(slices.Clone(c.NonMembers), match)
	}
}

// DescribeVersions adds the instances of other versions to c's report.
func (cat *Catalog) DescribeVersions(env *Env, c *Consumer, r *api.Report) {
	var others api.Superseded
	current := len(c.Instances) > 0 || r.Queue != nil && r.Queue.InFlight > 0
	for _, s := range c.NonMembers {
		if c.superseded(s) {
			others.Version, others.Instances = max(others.Version, s.Version), others.Instances+1
		} else if c.IsQueue() {
			current = true
		}
	}
	if old := cat.OldVersion(c); old != nil && len(old.Instances) > 0 {
		others.Version, others.Instances = max(others.Version, old.Settings.Version), others.Instances+len(old.Instances)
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
