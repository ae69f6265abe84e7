package openapi

import (
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/httpapi/internal/httpops"
	"github.com/logd/logd/internal/protocol/httpwire"
	"github.com/logd/logd/internal/protocol/wire"
)

// This file describes the types whose JSON does not follow from their struct tags.

var (
	draftType   = reflect.TypeFor[api.Draft]()
	recordType  = reflect.TypeFor[api.Record]()
	problemType = reflect.TypeFor[httpwire.Problem]()
)

// value is how JSON holds the fields Value and JSON of a record.
type value struct {
	Value  any    `json:"value,omitzero"`        // Any JSON, including null, up to 1 MiB and 1,000 levels. Every token comes back as sent.
	Base64 []byte `json:"value_base64,omitzero"` // Any bytes, up to 1 MiB.
}

// header is how JSON holds an api.Header.
type header struct {
	Name        string `json:"name,omitzero"`         // The name, if it is UTF-8.
	NameBase64  []byte `json:"name_base64,omitzero"`  // The name, otherwise.
	Value       any    `json:"value,omitzero"`        // The value as a string, if it is UTF-8, or null.
	ValueBase64 []byte `json:"value_base64,omitzero"` // The value, otherwise.
}

// fieldsOf is [httpwire.Fields], and also knows the JSON of records and drafts.
func fieldsOf(t reflect.Type) []httpwire.Field {
	if t != draftType && t != recordType {
		return httpwire.Fields(t)
	}
	fields := slices.Clone(httpwire.Fields(reflect.TypeFor[value]()))
	for _, f := range httpwire.Fields(t) {
		f.Name = strings.ToLower(strings.NewReplacer("EventTime", "event_time", "HeaderList", "header_list").Replace(f.GoName))
		if t == draftType || !slices.Contains([]string{"position", "topic", "partition", "time"}, f.Name) {
			f.Owner, f.OmitZero = draftType, true
		}
		switch f.GoName {
		case "Offset":
			f.Owner = recordType
		case "HeaderList":
			f.Type = reflect.TypeFor[[]header]()
		case "Key":
			inBase64 := f
			inBase64.Name, inBase64.Base64 = "key_base64", true
			fields = append(fields, inBase64)
		}
		if f.GoName != "Value" && f.GoName != "JSON" {
			fields = append(fields, f)
		}
	}
	return fields
}

func (b *builder) record(t reflect.Type, u use) object {
	return b.named(t.Name(), t, func() object {
		s := b.properties(fieldsOf(t), u)
		s["description"] = `It has exactly one of value, value_base64 and "tombstone": true.`
		s["oneOf"] = []object{
			{"required": []string{"value"}},
			{"required": []string{"value_base64"}},
			{"required": []string{"tombstone"}, "properties": object{"tombstone": object{"const": true}}},
		}
		return s
	})
}

// The forms of an api.Start that are objects.
type (
	startAfter struct {
		After api.Position `json:"after"` // Starts with the first record after this position.
	}
	startFrom struct {
		From api.Position `json:"from"` // Starts with the record at this position, or the next.
	}
	startSince struct {
		Since time.Time `json:"since"` // Starts with the first record at or after this time.
		By    api.Clock `json:"by,omitzero"`
	}
)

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

// event describes a line of an NDJSON stream: an event's data, with its name and cursor.
func (b *builder) event() object {
	kind := func(name, description string, data reflect.Type, events ...string) object {
		return b.named(name, data, func() object {
			fields := fieldsOf(data)
			if data != problemType {
				fields = slices.Concat(fields, fieldsOf(reflect.TypeFor[httpops.Event]()))
			}
			s := b.properties(fields, reply)
			s["properties"].(object)["event"] = object{"type": "string", "enum": events, "description": description}
			s["required"] = append(s["required"].([]string), "event")
			return s
		})
	}
	return b.named("Event", nil, func() object {
		return object{"oneOf": []object{
			kind("RecordEvent", "A record.", recordType, "record"),
			kind("MarkEvent", "caught-up comes once, at the head; progress while there is nothing to send; and end at limit, until or until_time.",
				reflect.TypeFor[httpops.Mark](), "caught-up", "progress", "end"),
			kind("SkippedEvent", "A subscriber fell too far behind, and jumped to the head.", reflect.TypeFor[wire.Skip](), "skipped"),
			kind("ErrorEvent", "The stream has failed, and this is its last event.", problemType, "error"),
		}}
	})
}
