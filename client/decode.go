package client

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
)

// encoding/json leaves a field zero when the value lacks it, which is right for a
// field that was added and wrong for one that was renamed. This file tells the two
// apart where that can be done.

// Users' types go through the standard library, and not through the JSON library that the
// rest of logd uses. Even its v1 package treats an encoding/json.Number as a string.

// decodeValue decodes an event or a row. It fails if the value shares no field with T, or
// if strict is set and the value has a field that T lacks.
func decodeValue[T any](data []byte, strict bool) (value T, err error) {
	if err = json.Unmarshal(data, &value); err == nil && strict {
		err = decodeStrictly(data, new(T))
	}
	if err != nil {
		return value, err
	}
	v := reflect.ValueOf(&value).Elem()
	for v.Kind() == reflect.Pointer && !v.IsNil() {
		v = v.Elem()
	}
	if v.Kind() == reflect.Struct && v.IsZero() && !decodesItself(v.Type()) {
		err = checkSharesField(data, v.Type())
	}
	return value, err
}

func decodeStrictly(data []byte, into any) error {
	d := json.NewDecoder(bytes.NewReader(data))
	d.DisallowUnknownFields()
	return d.Decode(into)
}

func decodesItself(t reflect.Type) bool {
	unmarshaler := reflect.TypeFor[json.Unmarshaler]()
	return t.Implements(unmarshaler) || reflect.PointerTo(t).Implements(unmarshaler)
}

// checkSharesField fails if the struct t has fields, and data has only others.
func checkSharesField(data []byte, t reflect.Type) error {
	if !slices.ContainsFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return f.IsExported() && f.Tag.Get("json") != "-" }) {
		return nil
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal(data, &fields) == nil && fields == nil {
		return errors.New("it is null")
	}
	names := slices.Sorted(maps.Keys(fields))
	known := func(name string) bool {
		alone, err := json.Marshal(map[string]json.RawMessage{name: json.RawMessage("null")})
		return err == nil && decodeStrictly(alone, reflect.New(t).Interface()) == nil
	}
	if len(names) == 0 || slices.ContainsFunc(names, known) {
		return nil
	}
	return fmt.Errorf("the type has none of its fields, such as %.100q", names[0])
}

// decodeRow is like decodeValue, but also fails if a field seems to have been renamed.
// Events do not get that check, because a handler's type often has only the fields that it
// needs.
func decodeRow[T any](data []byte, strict bool) (T, error) {
	if value, ok := decodeInteger[T](data); ok {
		return value, nil
	}
	value, err := decodeValue[T](data, strict)
	if err != nil || bytes.IndexByte(data, '{') < 0 || decodesItself(reflect.TypeFor[T]()) {
		return value, err
	}
	var stored, decoded any
	again, err := json.Marshal(&value)
	if err != nil || bytes.Equal(again, data) || json.Unmarshal(data, &stored) != nil || json.Unmarshal(again, &decoded) != nil {
		return value, nil // A type that is only ever read need not be encodable.
	}
	return value, checkRenamed(stored, decoded)
}

// checkRenamed fails if decoding dropped one field of an object and left another zero.
func checkRenamed(stored, decoded any) error {
	switch stored := stored.(type) {
	case []any:
		items, _ := decoded.([]any)
		for i := range min(len(stored), len(items)) {
			if err := checkRenamed(stored[i], items[i]); err != nil {
				return err
			}
		}
	case map[string]any:
		fields, _ := decoded.(map[string]any)
		var dropped string
		for _, name := range slices.Sorted(maps.Keys(stored)) {
			if field, found := takeField(fields, name); found {
				if err := checkRenamed(stored[name], field); err != nil {
					return err
				}
			} else if !isBlank(stored[name]) {
				dropped = name
			}
		}
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			if dropped != "" && isBlank(fields[name]) {
				return fmt.Errorf("it has the field %.100q, and the type has %q in its place, so another version wrote it", dropped, name)
			}
		}
	}
	return nil
}

// takeField removes a field and returns it. As in encoding/json, case is ignored
// unless the name is there exactly.
func takeField(fields map[string]any, name string) (field any, found bool) {
	if _, exact := fields[name]; !exact {
		for other := range fields {
			if strings.EqualFold(other, name) {
				name = other
			}
		}
	}
	field, found = fields[name]
	delete(fields, name)
	return field, found
}

// isBlank reports whether v is what a zero value looks like in JSON.
func isBlank(v any) bool {
	switch v := v.(type) {
	case []any:
		return !slices.ContainsFunc(v, func(item any) bool { return !isBlank(item) })
	case map[string]any:
		return isBlank(slices.Collect(maps.Values(v)))
	}
	return v == nil || v == false || v == 0.0 || v == "" || v == time.Time{}.Format(time.RFC3339)
}
