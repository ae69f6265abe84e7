package openapi

import (
	"reflect"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/httpwire"
	"github.com/logd/logd/internal/protocol/wire"
)

// The types below mirror what package jsonform and the streams spell by hand.

type content struct {
	Key         string            `json:"key,omitzero"`
	Type        string            `json:"type,omitzero"`
	Tags        []string          `json:"tags,omitzero"`
	Headers     map[string]string `json:"headers,omitzero"`
	EventTime   time.Time         `json:"event_time,omitzero"`
	Value       any               `json:"value,omitzero"`
	ValueBase64 []byte            `json:"value_base64,omitzero"`
	Tombstone   bool              `json:"tombstone,omitzero"`
}

type draft struct {
	Topic     string `json:"topic,omitzero"`
	Partition int    `json:"partition,omitzero"`
	content
}

type record struct {
	Position  api.Position `json:"position"`
	Topic     string       `json:"topic"`
	Partition int          `json:"partition"`
	Time      time.Time    `json:"time"`
	content
}

func (b *builder) record(t reflect.Type, u use) object {
	s := b.properties(httpwire.Fields(t), u)
	s["description"] = `It has exactly one of value, value_base64 and "tombstone": true.`
	s["oneOf"] = []object{
		{"required": []string{"value"}},
		{"required": []string{"value_base64"}},
		{"required": []string{"tombstone"}, "properties": object{"tombstone": object{"const": true}}},
	}
	return s
}

type startAfter struct {
	After api.Position `json:"after"`
}

type startFrom struct {
	From api.Position `json:"from"`
}

type startSince struct {
	Since time.Time `json:"since"`
	By    api.Clock `json:"by,omitzero"`
}

func (b *builder) start() object {
	form := func(t reflect.Type) object {
		return b.named("S"+t.Name()[1:], t, func() object { return b.properties(httpwire.Fields(t), request) })
	}
	return object{"oneOf": []object{
		{
			"type": "string", "enum": []api.StartKind{api.StartEarliest, api.StartLatest, api.StartNone},
			"description": "The oldest record held; after the head; or nowhere, which halts a new consumer until it is reset.",
		},
		form(reflect.TypeFor[startAfter]()), form(reflect.TypeFor[startFrom]()), form(reflect.TypeFor[startSince]()),
	}}
}

// Event is the Out type of an operation that answers with a stream of events.
type Event struct {
	Cursor string `json:"cursor"`
}

type mark struct {
	Next api.Position `json:"next"`
	Head api.Position `json:"head"`
}

func (b *builder) event() object {
	kind := func(name, description string, data reflect.Type, events ...string) object {
		return b.named(name, data, func() object {
			fields := httpwire.Fields(data)
			if data != reflect.TypeFor[httpwire.Problem]() {
				fields = append(fields, httpwire.Fields(reflect.TypeFor[Event]())...)
			}
			s := b.properties(fields, reply)
			s["properties"].(object)["event"] = object{"type": "string", "enum": events, "description": description}
			s["required"] = append(s["required"].([]string), "event")
			return s
		})
	}
	return b.named("Event", nil, func() object {
		return object{"oneOf": []object{
			kind("RecordEvent", "A record.", reflect.TypeFor[record](), "record"),
			kind("MarkEvent", "caught-up comes once, at the head; progress while there is nothing to send; and end at limit, until or until_time.",
				reflect.TypeFor[mark](), "caught-up", "progress", "end"),
			kind("SkippedEvent", "A subscriber fell too far behind, and jumped.", reflect.TypeFor[wire.Skip](), "skipped"),
			kind("ErrorEvent", "The stream has failed, and this is its last event.", reflect.TypeFor[httpwire.Problem](), "error"),
		}}
	})
}
