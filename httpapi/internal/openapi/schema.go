package openapi

import (
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/httpapi/internal/httpops"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/httpwire"
)

// use is where a value appears. A request accepts more forms than a reply has, and only
// a reply may have fields that its reader does not know.
type use int

const (
	reply use = iota
	request
	parameter
)

func ref(section, name string) object { return object{"$ref": "#/components/" + section + "/" + name} }

// named returns a reference to the schema for t, and defines it on first use.
func (b *builder) named(name string, t reflect.Type, define func() object) object {
	if known, ok := b.types[name]; !ok {
		b.types[name] = t
		b.schemas[name] = define()
	} else if known != t {
		panic(fmt.Sprintf("%s and %s would both be the schema %s", known, t, name))
	}
	return ref("schemas", name)
}

func (b *builder) enum(t reflect.Type) object {
	var values, meanings []string
	for _, k := range b.comments.enums[t.String()] {
		values, meanings = append(values, k.value), append(meanings, b.comments.constant(k))
	}
	return object{"type": "string", "enum": values, "description": "- " + strings.Join(meanings, "\n- ")}
}

func (b *builder) schema(t reflect.Type, u use) object {
	if s := b.special(t, u); s != nil {
		return s
	}
	if b.comments.enums[t.String()] != nil {
		return b.named(t.Name(), t, func() object { return b.enum(t) })
	}
	switch t.Kind() {
	case reflect.Pointer:
		return b.schema(t.Elem(), u)
	case reflect.Bool:
		return object{"type": "boolean"}
	case reflect.String:
		return object{"type": "string"}
	case reflect.Int, reflect.Int64, reflect.Uint64:
		if u == reply {
			return object{"type": "integer", "format": "int64"}
		}
		return object{"type": "integer", "format": "int64", "minimum": 0}
	case reflect.Slice:
		return object{"type": "array", "items": b.schema(t.Elem(), u)}
	case reflect.Map:
		return object{"type": "object", "additionalProperties": b.schema(t.Elem(), u)}
	case reflect.Struct:
		return b.structure(t, httpwire.Fields(t), u)
	}
	panic(fmt.Sprintf("%s has no schema", t))
}

// special returns the schema of a type that has a JSON syntax of its own, or else nil.
func (b *builder) special(t reflect.Type, u use) object {
	switch t {
	case reflect.TypeFor[any]():
		return object{"type": []string{"object", "array", "string", "number", "boolean", "null"}}
	case reflect.TypeFor[[]byte]():
		return object{"type": "string", "contentEncoding": "base64"}
	case reflect.TypeFor[time.Duration]():
		return b.named("Duration", t, func() object {
			return object{"type": "string", "description": "A number with its unit, from ns to d, or several in a row.", "examples": []string{"500ms", "5s", "1h30m", "7d"}}
		})
	case reflect.TypeFor[time.Time]():
		return b.time(u)
	case reflect.TypeFor[api.StartKind](): // Its other values are parameters of their own.
		return object{"type": "string", "enum": []api.StartKind{api.StartEarliest, api.StartLatest}}
	case reflect.TypeFor[api.Start]():
		return b.named("Start", t, b.start)
	case reflect.TypeFor[api.Committed](): // One schema serves with and without offsets.
		return b.schema(reflect.TypeFor[httpops.Committed](), u)
	case draftType:
		return b.record(draftType, request)
	case recordType, reflect.TypeFor[encoded.Record]():
		return b.record(recordType, reply)
	case reflect.TypeFor[encoded.Records]():
		return b.schema(reflect.TypeFor[[]api.Record](), u)
	case reflect.TypeFor[api.Lease]():
		if u == request {
			return object{"oneOf": []object{b.structure(t, httpwire.Fields(t), u), {"type": "string", "description": "A lease's bare token."}}}
		}
	}
	return nil
}

func (b *builder) time(u use) object {
	const forms = `RFC 3339, Unix seconds, or milliseconds as in "1767607200123ms".`
	switch u {
	case parameter:
		return object{"type": "string", "description": forms}
	case request:
		return b.named("TimeInput", nil, func() object { return object{"type": []string{"string", "number"}, "description": forms} })
	}
	return object{"type": "string", "format": "date-time"}
}

// structure names a schema after its type. Those of requests end in Request or
// Input, since one type may appear in both requests and replies.
func (b *builder) structure(t reflect.Type, fields []httpwire.Field, u use) object {
	name := strings.ToUpper(t.Name()[:1]) + t.Name()[1:]
	if u == request && !strings.HasSuffix(name, "Request") {
		name += "Input"
	}
	return b.named(name, t, func() object { return b.properties(fields, u) })
}

func (b *builder) properties(fields []httpwire.Field, u use) object {
	properties := object{}
	var needed []string
	for _, f := range fields {
		s := b.field(f, u)
		s["description"], properties[f.Name] = b.comments.field(f), s
		if required(f, u) {
			needed = append(needed, f.Name)
		}
	}
	s := object{"type": "object", "properties": properties}
	if len(needed) > 0 {
		s["required"] = needed
	}
	if u == request {
		s["additionalProperties"] = false
	}
	return s
}

func (b *builder) field(f httpwire.Field, u use) object {
	s := b.schema(f.Type, u)
	if f.Positive && u != reply && s["type"] == "integer" {
		s["minimum"] = 1
	}
	if f.Type.Kind() != reflect.Pointer || f.OmitZero {
		return s
	}
	if kind, ok := s["type"].(string); ok {
		s["type"] = []string{kind, "null"}
		return s
	}
	return object{"oneOf": []object{s, {"type": "null"}}}
}

func required(f httpwire.Field, u use) bool {
	if u == request && f.Owner == reflect.TypeFor[api.Lease]() {
		return f.Name == "lease" // The other fields are allowed so that a poll's lease can be sent back whole.
	}
	return !f.OmitZero
}
