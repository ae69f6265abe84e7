package client

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/validate"
)

// Upcast registers the conversion of an old event type to its successor. From then on,
// each typed reader of c that meets an Old, and has no function for it, follows the chain of
// conversions to the first type that it has one for. Those readers are [On] handlers,
// aggregates and [Decode]. The stored records do not change, and untyped readers get them
// as they are.
//
// Call it before defining consumers. It refuses a second successor for a type, a cycle, and
// a conversion that comes too late for a consumer that needs it. Convert must depend on
// nothing but its argument.
func Upcast[Old, New Typed](c *Client, convert func(Old) (New, error)) error {
	from, to := eventTypeOf[Old](), eventTypeOf[New]()
	if convert == nil {
		return validate.Invalid("upcast", "the conversion of %q has no function", from)
	}
	step := upcaster{to: to, convert: func(value []byte, strict bool) ([]byte, error) {
		old, err := decodeValue[Old](value, strict)
		if err != nil {
			return nil, fmt.Errorf("decode the value as %T: %w", old, err)
		}
		successor, err := convert(old)
		if err != nil {
			return nil, err
		}
		return json.Marshal(successor)
	}}
	for registry := c.conn().Upcasters(); ; {
		stored := registry.Load()
		before, _ := stored.(*upcasters)
		after, err := before.with(from, step)
		if err == nil {
			err = c.checkDefinedWithout(from, after)
		}
		if err != nil || registry.CompareAndSwap(stored, after) {
			return err
		}
	}
}

// checkDefinedWithout fails if a consumer that is already defined would miss the records
// of an old type.
func (c *Client) checkDefinedWithout(old string, u *upcasters) error {
	for _, defined := range c.conn().Defined().Range {
		consumer := defined.(*Consumer)
		if to, found := u.target(old, consumer.def.handlesType); found && to != old {
			return validate.Invalid("upcast", "%s handles %q and is already defined, so it would miss the records of type %q; call Upcast before defining it", consumer.key, to, old)
		}
	}
	return nil
}

// Decode returns a record's value as a T, upcasting it if need be. If the record has another
// type, ok is false. As in [On], a tombstone has the zero T.
func Decode[T Typed](c *Client, r api.Record) (data T, ok bool, err error) {
	u, wanted := c.upcasters(), eventTypeOf[T]()
	if _, found := u.target(r.Type, func(recordType string) bool { return recordType == wanted }); !found {
		return data, false, nil
	}
	if err = u.upcast(&r, wanted, false); err == nil && !r.Tombstone {
		data, err = decodeValue[T](r.Value, false)
	}
	if err != nil {
		return data, false, fmt.Errorf("decode record %d as %T: %w", r.Position, data, err)
	}
	return data, true, nil
}

// eventTypeOf returns the record type of T, which may be a pointer.
func eventTypeOf[T Typed]() string {
	var sample T
	if t := reflect.TypeFor[T](); t.Kind() == reflect.Pointer {
		sample = reflect.New(t.Elem()).Interface().(T)
	}
	return sample.EventType()
}

// upcaster converts a value through JSON, so that a reader gets what it would get had the
// successor been stored.
type upcaster struct {
	to      string
	convert func(value []byte, strict bool) ([]byte, error)
}

// upcasters is an immutable set of conversions without cycles. Nil is the empty set.
type upcasters struct{ byOldType map[string]upcaster }

func (c *Client) upcasters() *upcasters {
	u, _ := c.conn().Upcasters().Load().(*upcasters)
	return u
}

func (u *upcasters) steps() map[string]upcaster {
	if u == nil {
		return nil
	}
	return u.byOldType
}

func (u *upcasters) oldTypes() []string { return slices.Sorted(maps.Keys(u.steps())) }

// with returns the set with one more conversion.
func (u *upcasters) with(from string, step upcaster) (*upcasters, error) {
	if taken, ok := u.steps()[from]; ok {
		return nil, validate.Invalid("upcast", "type %q already has the successor %q", from, taken.to)
	}
	if _, cycle := u.target(step.to, func(recordType string) bool { return recordType == from }); cycle {
		return nil, validate.Invalid("upcast", "converting %q to %q makes a cycle; give each form of an event a type of its own", from, step.to)
	}
	steps := map[string]upcaster{from: step}
	maps.Copy(steps, u.steps())
	return &upcasters{steps}, nil
}

// target returns the first wanted type in the chain that starts with recordType itself.
func (u *upcasters) target(recordType string, wanted func(string) bool) (_ string, found bool) {
	for !wanted(recordType) {
		step, ok := u.steps()[recordType]
		if !ok {
			return "", false
		}
		recordType = step.to
	}
	return recordType, true
}

// upcast changes a record's type and value to those of a type that target has found for it.
func (u *upcasters) upcast(r *api.Record, to string, strict bool) (err error) {
	for r.Type != to {
		step := u.byOldType[r.Type]
		if !r.Tombstone {
			if r.Value, err = step.convert(r.Value, strict); err != nil {
				return fmt.Errorf("upcast %q to %q: %w", r.Type, step.to, err)
			}
		}
		r.Type = step.to
	}
	return nil
}

func (def *definition) handlesType(recordType string) bool {
	return slices.Contains(def.handledTypes, recordType)
}

// addUpcasts gives a handler to each old type that leads to a handled one. The cluster then
// treats that type like any other that has a handler: it is in the consumer's filter, and a
// consumer that has left its records out is refused.
func (d *dispatcher[X]) addUpcasts(u *upcasters) {
	d.handledTypes = slices.Collect(maps.Keys(d.byType))
	for _, old := range u.oldTypes() {
		to, found := u.target(old, d.handlesType)
		if !found || to == old {
			continue
		}
		handle := d.byType[to]
		d.byType[old] = func(ctx context.Context, tx X, m Message, strict bool) error {
			if err := u.upcast(&m.Record, to, strict); err != nil {
				return Unchanged(err)
			}
			return handle(ctx, tx, m, strict)
		}
		if types := d.declaration.Types; len(types) > 0 && !slices.Contains(types, old) {
			d.declaration.Types = append(types, old)
		}
	}
	d.handledTypes = slices.Sorted(maps.Keys(d.byType))
}
