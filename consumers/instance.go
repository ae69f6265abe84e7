package consumers

import (
	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/reads"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/partitions"
)

// checkStore refuses an instance whose database differs from the other instances'. They share
// the partitions, so each database would get only some of the records. A member may name another
// database later, as all members do when a restore changes its ID.
func (c *Consumer) checkStore(in *partitions.Instance, store string) *api.Error {
	if store == "" || in != nil && in.Store != "" {
		return nil
	}
	for _, other := range c.Group.Instances {
		if other.Store != "" && other.Store != store {
			return validate.Invalid("store", "instance %q on host %q runs %s with another database, and each would get only some of the records; "+
				"have all its instances use one database, or give each database a projection name of its own", other.Name, other.Host, c.Key)
		}
	}
	return nil
}

// Checkpoints returns the checkpoint rows that a projection's own database must have reached if
// it holds everything that was committed through a position.
func (c *Consumer) Checkpoints(env *Env, position api.Position) *reads.Checkpoints {
	out := &reads.Checkpoints{State: c.State(env), Staged: c.staging(), Histories: []string{env.History}}
	for _, a := range env.Lineage {
		out.Histories = append(out.Histories, a.History)
	}
	for p := range c.SlotRefs(env) {
		row := reads.CheckpointRow{Topic: p.Source.Name, Partition: p.Partition, Revision: p.Revision, Position: min(p.Committed, position)}
		start := p.ResetTo
		if e := p.PreReset; row.Position <= start {
			row.Revision, row.Position, start = e.Revision, min(row.Position, e.Position), e.Start
		}
		if row.Position > start {
			out.Rows = append(out.Rows, row)
		}
	}
	return out
}

// Incomplete reports whether a rebuild may have emptied the read models that readers see.
func (c *Consumer) Incomplete() bool {
	r := c.Rebuild
	return r != nil && isTrue(c.Settings.ResetHook) && len(r.Hidden) == 0 && !r.Switched && (!r.Staged || r.Emptied)
}

// staging reports whether a rebuild is writing to a staging area in the projection's own
// database.
func (c *Consumer) staging() bool { return c.Rebuild != nil && c.Rebuild.Staged && !c.Rebuild.Switched }
