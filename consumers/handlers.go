package consumers

import (
	"cmp"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/reads"
	"github.com/logd/logd/internal/protocol/validate"
)

// Within one version, the records of a type are either all handled or all passed over, even if
// instances run different builds. Once an instance has passed a type over, a handler for it
// cannot be declared. Once a handler is declared, no instance may pass the type over.

// Handled is the types for which any declaration of a version had a handler.
type Handled struct {
	Version int      `json:"version"`
	Types   []string `json:"types,omitzero"`
	All     bool     `json:"all,omitzero"`
}

func (c *Consumer) handles(recordType string) bool {
	h, delivered := c.Handled, c.Settings.Types
	return h.Version == c.Settings.Version && (h.All || slices.Contains(h.Types, recordType)) &&
		(len(delivered) == 0 || slices.Contains(delivered, recordType))
}

// DeclareHandlers records the handlers of a declaration, which may be nil.
func (c *Consumer) DeclareHandlers(env *Env, h *command.Handlers) *api.Error {
	if h == nil {
		return nil
	}
	had := c.Handled
	if had.Version != c.Settings.Version {
		had = Handled{Version: c.Settings.Version}
	}
	takes := func(recordType string) bool { return h.All || slices.Contains(h.Types, recordType) }
	added := func(recordType string) bool { return !had.All && !slices.Contains(had.Types, recordType) }
	ignored := func(p api.PassedOver) bool { return slices.Contains(h.IgnoreEarlier, p.Type) }
	wanted := func(p api.PassedOver) bool {
		return takes(p.Type) || p.Type == api.OtherTypes && slices.ContainsFunc(h.Types, added)
	}
	var left []api.PassedOver
	for _, p := range c.PassedOver {
		if !wanted(p) {
			left = append(left, p)
		} else if !ignored(p) {
			return c.errPassedOver(p)
		}
	}
	for _, recordType := range h.IgnoreEarlier {
		if takes(recordType) && added(recordType) {
			c.unmarkType(env, recordType)
		}
	}
	types := slices.Compact(slices.Sorted(slices.Values(slices.Concat(had.Types, h.Types))))
	c.PassedOver, c.Handled = left, Handled{had.Version, types, had.All || h.All}
	return validate.Count("handlers.types", len(types), maxHandledTypes)
}

func (c *Consumer) errPassedOver(p api.PassedOver) *api.Error {
	remedy := "raise its Version to rebuild it with them, or name the type in IgnoreEarlier to go on without them"
	switch c.Key.Type {
	case api.Route:
		remedy = "name the type in IgnoreEarlier to go on, and then reset it if they are to be delivered"
	case api.Saga:
		remedy = "name the type in IgnoreEarlier to go on without them"
	}
	return validate.Invalid("handlers", "%s has passed over records of type %q (%d in all), and this code has a handler for them; %s", c.Key, p.Type, p.Records, remedy)
}

// PassOver counts records that an instance has no handler for. It refuses if another build of
// this version has declared one.
func (c *Consumer) PassOver(env *Env, records []command.Unhandled) *api.Error {
	before, unnamed := slices.Clone(c.Slots), map[int]bool{}
	for _, u := range records {
		p, err := c.leasedSlot(env, u.Lease)
		if err != nil {
			return err
		}
		last := u.Positions[len(u.Positions)-1]
		if err := cmp.Or(env.CheckPosition("positions", last), env.CheckNotLost("positions", u.Positions...)); err != nil {
			return err
		}
		if c.handles(u.Type) {
			return api.ErrConflict.Errorf("this instance has no handler for type %q, and other code of version %d of %s has one; replace the instance, or raise Version to do without the handler",
				u.Type, c.Settings.Version, c.Key)
		}
		counted, _ := slices.BinarySearch(u.Positions, max(before[p.Index].PassedThrough, p.Checkpoint)+1)
		if counted == len(u.Positions) {
			continue
		}
		p.PassedThrough = max(p.PassedThrough, last)
		c.PassedOver = reads.CountPassedOver(c.PassedOver, u.Type, int64(len(u.Positions)-counted))
		if slices.ContainsFunc(c.PassedOver, func(p api.PassedOver) bool { return p.Type == u.Type }) {
			c.markRunUnemitted(env, p, u.Type, last)
		} else {
			c.markEachUnemitted(env, p, u.Positions[counted:])
			unnamed[p.Index] = true
		}
	}
	for p := range c.SlotRefs(env) {
		if unnamed[p.Index] {
			c.unmarkRemoved(env, p)
		}
	}
	return nil
}
