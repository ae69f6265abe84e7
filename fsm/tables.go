package fsm

import (
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/log"
)

// checkTables refuses tables that a consumer cannot have.
func (s *state) checkTables(c *consumers.Consumer, force bool) *api.Error {
	missing, owner := 0, log.OwnerOf(c.Key)
	if s.missingTimers(c) {
		missing++
	}
	for _, name := range c.Settings.Tables {
		switch t := s.log.Named(name); {
		case t == nil:
			missing++
		case t.Automatic && t.HighWaterMark != 0:
			return validate.Invalid("tables", "a Kafka client created topic %q with kind events, and it has been written to; delete it, or name another table", name)
		case !t.IsReadModel() && !t.Automatic:
			return validate.Invalid("tables", "topic %q has kind events, and a table must be a read model", name)
		case t.Owner != "" && t.Owner != owner:
			return validate.Invalid("tables", "topic %q is already a table of %s %q", name, t.Owner.Key().Type, t.Owner.Key().Name)
		case s.schedules.Totals(t.ID).Pending > 0:
			return validate.Invalid("tables", "topic %q has %d pending schedules, and only its owner may write a table; cancel them, or name another table", name, s.schedules.Totals(t.ID).Pending)
		case t.Owner == "" && t.LastOwner != owner && t.Keys > 0 && c.Rebuild != nil && !force:
			return validate.Invalid("tables", "topic %q holds %d keys that %s did not write, and its rebuild would replace them; name another table, or force it", name, t.Keys, c.Key)
		}
	}
	return checkTopicLimit(s.log.Catalog, missing)
}

// tablesOf returns the names of a consumer's tables, and their hidden copies during a
// rebuild. The consumer may be nil.
func tablesOf(c *consumers.Consumer) (names []string, hidden []log.TopicID) {
	if c == nil {
		return nil, nil
	}
	if c.Rebuild != nil {
		hidden = c.Rebuild.Hidden
	}
	return c.Settings.Tables, hidden
}

// arrangeTables creates, claims, frees and drops topics when a consumer changes from old
// to c. Either may be nil. A table that is freed keeps its records.
func (s *state) arrangeTables(old, c *consumers.Consumer) {
	had, wasHidden := tablesOf(old)
	has, hidden := tablesOf(c)
	claim := func(t *log.Topic, owner log.Owner) {
		settings := t.Settings
		settings.Owner, settings.LastOwner = owner, t.Owner
		s.log.Configure(t.ID, settings)
	}
	var served []string // by the projection's old version
	if c != nil {
		served, _ = tablesOf(s.consumers.OldVersion(c))
	}
	for _, name := range had {
		if t := s.log.Named(name); t.Owner != "" && !slices.Contains(has, name) && !slices.Contains(served, name) {
			claim(t, "")
		}
	}
	for _, name := range has {
		t := s.log.Named(name)
		if t == nil {
			t = s.log.Create(log.TopicID(s.serial()), name, api.DefaultPartitions, log.NewSettings(api.ReadModel))
			s.created = append(s.created, name)
		} else if t.Automatic { // Its Kafka readers started first. It has never had a record.
			s.log.Configure(t.ID, log.NewSettings(api.ReadModel))
			t = s.log.Named(name)
		}
		if t.Owner == "" {
			claim(t, log.OwnerOf(c.Key))
		}
	}
	if hidden != nil {
		return
	}
	for _, id := range wasHidden {
		s.log.Delete(id)
	}
	if c != nil && c.Rebuild != nil {
		for _, name := range has {
			id := log.TopicID(s.serial())
			s.log.CreateHidden(id, s.log.Named(name))
			c.Rebuild.Hidden = append(c.Rebuild.Hidden, id)
		}
	}
}
