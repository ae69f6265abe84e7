package api

import (
	"bytes"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/logd/logd/internal/jsonform"
)

// MarshalJSON returns the record in the JSON of the HTTP API, on one line. A JSON value keeps
// every token. Package encoding/json then escapes <, > and & in it, unless told otherwise by
// SetEscapeHTML.
func (r Record) MarshalJSON() ([]byte, error) {
	if err := checkEncodable(r.JSON, r.Value, r.Type, r.Tags, r.Headers); err != nil {
		return nil, err
	}
	return (*jsonform.Record[Position])(&r).Append(nil), nil
}

// UnmarshalJSON reads a record, and skips the fields that a later version adds.
func (r *Record) UnmarshalJSON(data []byte) error {
	return unmarshal(data, (*jsonform.Record[Position])(r).Read)
}

// MarshalJSON returns the draft in the manner of [Record.MarshalJSON].
func (d Draft) MarshalJSON() ([]byte, error) {
	if err := checkEncodable(d.JSON, d.Value, d.Type, d.Tags, d.Headers); err != nil {
		return nil, err
	}
	return (*jsonform.Draft)(&d).Append(nil), nil
}

// UnmarshalJSON reads a draft, and refuses unknown fields. It needs exactly one
// of value (where null is a value), value_base64 and "tombstone": true.
func (d *Draft) UnmarshalJSON(data []byte) error {
	return unmarshal(data, (*jsonform.Draft)(d).Read)
}

// MarshalJSON returns "earliest", "latest", "none", {"after": P}, {"from": P} or
// {"since": T, "by": C}, and null for the zero Start.
func (s Start) MarshalJSON() ([]byte, error) {
	return (*jsonform.Start[StartKind, Clock, Position])(&s).Append(nil), nil
}

// UnmarshalJSON reads what [Start.MarshalJSON] returns.
func (s *Start) UnmarshalJSON(data []byte) error {
	return unmarshal(data, (*jsonform.Start[StartKind, Clock, Position])(s).Read)
}

// MarshalJSON puts a key that is not UTF-8 in key_base64.
func (c Condition) MarshalJSON() ([]byte, error) {
	form := jsonform.Condition{Topic: c.Topic, Tags: c.Tags, Types: c.Types, After: uint64(c.After)}
	form.Key, form.KeyBase64 = jsonform.SplitKey(c.Key)
	return json.Marshal(&form)
}

// UnmarshalJSON reads what [Condition.MarshalJSON] returns.
func (c *Condition) UnmarshalJSON(data []byte) error {
	var form jsonform.Condition
	if err := json.Unmarshal(data, &form); err != nil {
		return err
	}
	key, err := jsonform.JoinKey(form.Key, form.KeyBase64)
	if err != nil {
		return &Error{Code: ErrInvalid, Field: err.Field, Detail: err.Error()}
	}
	*c = Condition{Topic: form.Topic, Key: key, Tags: form.Tags, Types: form.Types, After: Position(form.After)}
	return nil
}

// UnmarshalJSON reads a lease, or its bare token.
func (l *Lease) UnmarshalJSON(data []byte) error {
	if jsontext.Value(data).Kind() == '"' {
		*l = Lease{}
		return json.Unmarshal(data, &l.Token)
	}
	type fields Lease
	return json.Unmarshal(data, (*fields)(l))
}

// unmarshal treats null as encoding/json does: it changes nothing.
func unmarshal(data []byte, read func(*jsonform.Reader) *jsonform.Error) error {
	r := jsonform.NewReader(bytes.Clone(data))
	var err *jsonform.Error
	if !r.Null() {
		err = read(r)
	}
	if err == nil {
		err = r.End()
	}
	if err != nil {
		return &Error{Code: ErrInvalid, Field: err.Field, Detail: err.Error()}
	}
	return nil
}

// checkEncodable refuses a record that JSON could not hold without changing it.
func checkEncodable(isJSON bool, value []byte, typ string, tags []string, headers map[string]string) error {
	if isJSON && !jsontext.Value(value).IsValid(jsontext.AllowDuplicateNames(true)) {
		return &Error{Code: ErrInvalid, Field: "value", Detail: "value: it is marked as JSON, but is not"}
	}
	var bad string
	check := func(field, text string) {
		if !utf8.ValidString(text) {
			bad = field
		}
	}
	check("type", typ)
	for _, tag := range tags {
		check("tags", tag)
	}
	for name, text := range headers {
		check("headers", name)
		check("headers", text)
	}
	if bad != "" {
		return &Error{Code: ErrInvalid, Field: bad, Detail: bad + ": it is not UTF-8"}
	}
	return nil
}
