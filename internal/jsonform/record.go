package jsonform

import (
	"bytes"
	"encoding/base64"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// Draft has the same fields as api.Draft, so that a pointer to one converts to the other.
type Draft struct {
	Topic      string
	Key        string
	Type       string
	Tags       []string
	Headers    map[string]string
	EventTime  time.Time
	Partition  *int
	HeaderList []Header
	Value      []byte
	JSON       bool
	Tombstone  bool
}

// Record has the same fields as api.Record, so that a pointer to one converts to the other.
type Record[Position ~uint64] struct {
	Position   Position
	Topic      string
	Partition  int
	Time       time.Time
	Offset     *int64
	Key        string
	Type       string
	Tags       []string
	Headers    map[string]string
	HeaderList []Header
	EventTime  time.Time
	Value      []byte
	JSON       bool
	Tombstone  bool
}

// recordFields lists the JSON fields of a record. The first draftFields are a draft's.
var recordFields = []string{
	"value", "key", "type", "topic", "tags", "headers", "event_time", "partition", "value_base64", "tombstone",
	"key_base64", "header_list", "position", "time", "offset",
}

const draftFields = 12

// Read replaces d with the next value of r. A JSON value aliases the input.
func (d *Draft) Read(r *Reader) *Error { return d.read(r, recordFields[:draftFields], nil) }

// ReadCopy is [Draft.Read], but also accepts the fields that the log adds to a record, and drops
// them.
func (d *Draft) ReadCopy(r *Reader) *Error {
	return d.read(r, recordFields, func(name string) *Error {
		if name == "" {
			return Unknown("field", recordFields)
		}
		_, err := r.Raw()
		return err
	})
}

// Read replaces rec with the next value of r. A JSON value aliases the input. Only
// logd writes records, so an unknown field is from a later version, and is skipped.
func (rec *Record[Position]) Read(r *Reader) *Error {
	var d Draft
	var position uint64
	var at time.Time
	var offset *int64
	err := d.read(r, recordFields, func(name string) (err *Error) {
		switch name {
		case "":
			_, err = r.Raw()
		case "position":
			position, err = r.Uint(math.MaxUint64)
		case "offset":
			var n uint64
			n, err = r.Uint(math.MaxInt64)
			offset = new(int64(n))
		default:
			at, err = r.Time()
		}
		return err
	})
	*rec = Record[Position]{
		Position: Position(position), Topic: d.Topic, Time: at, Offset: offset, Key: d.Key, Type: d.Type, Tags: d.Tags,
		Headers: d.Headers, HeaderList: d.HeaderList, EventTime: d.EventTime, Value: d.Value, JSON: d.JSON, Tombstone: d.Tombstone,
	}
	if d.Partition != nil {
		rec.Partition = *d.Partition
	}
	return err
}

// read reads the fields of a draft. For a record, other reads the remaining ones, and gets ""
// for an unknown one. For a draft it is nil, and an unknown field is an error.
func (d *Draft) read(r *Reader, known []string, other func(name string) *Error) *Error {
	*d = Draft{}
	var seen uint
	var keyBase64 *string
	values := 0
	err := r.Object(func(name []byte) (err *Error) {
		i := slices.IndexFunc(known, func(k string) bool { return k == string(name) })
		switch {
		case i < 0 && other != nil:
			return other("")
		case i < 0:
			return Unknown("field", known)
		case seen&(1<<i) != 0:
			return Repeated()
		}
		seen |= 1 << i
		if known[i] != "value" && r.Null() {
			return nil
		}
		switch known[i] {
		case "value":
			values++
			d.JSON = true
			d.Value, err = r.Raw()
		case "value_base64":
			values++
			d.Value, err = r.Base64()
		case "tombstone":
			if d.Tombstone, err = r.Bool(); d.Tombstone {
				values++
			}
		case "key":
			d.Key, err = r.String()
		case "key_base64":
			keyBase64 = new(string)
			*keyBase64, err = r.String()
		case "header_list":
			err = d.readHeaderList(r)
		case "type":
			d.Type, err = r.String()
		case "topic":
			d.Topic, err = r.String()
		case "tags":
			err = d.readTags(r)
		case "headers":
			err = d.readHeaders(r)
		case "event_time":
			d.EventTime, err = r.Time()
		case "partition":
			var n uint64
			n, err = r.Uint(math.MaxInt32)
			d.Partition = new(int(n))
		default:
			err = other(known[i])
		}
		return err
	})
	if err == nil && values != 1 {
		return Errorf(`a record needs exactly one of value, value_base64 and "tombstone": true, and this has %d`, values).In("value")
	}
	if err == nil {
		d.Key, err = JoinKey(d.Key, keyBase64)
	}
	return err
}

// Base64 reads a string of standard base64.
func (r *Reader) Base64() ([]byte, *Error) {
	text, fault := r.text("a string of base64")
	if fault != nil {
		return nil, fault
	}
	return decodeBase64(text)
}

func decodeBase64(text []byte) ([]byte, *Error) {
	value, err := base64.StdEncoding.AppendDecode([]byte{}, text)
	if err != nil {
		return nil, Errorf("it is not standard base64 with padding: %v", err)
	}
	return value, nil
}

func (d *Draft) readTags(r *Reader) *Error {
	return r.List(func(int) *Error {
		tag, err := r.String()
		d.Tags = append(d.Tags, tag)
		return err
	})
}

func (d *Draft) readHeaders(r *Reader) *Error {
	d.Headers = map[string]string{}
	err := r.Object(func(name []byte) (err *Error) {
		if _, taken := d.Headers[string(name)]; taken {
			return Repeated()
		}
		d.Headers[string(name)], err = r.String()
		return err
	})
	if err != nil {
		err.Field = "headers" // A header's own name is not a field.
	}
	return err
}

// Append appends the record as JSON on one line. It trusts a JSON value to be valid.
func (rec *Record[Position]) Append(dst []byte) []byte {
	dst = strconv.AppendUint(append(dst, `{"position":`...), uint64(rec.Position), 10)
	dst = AppendString(append(dst, `,"topic":`...), rec.Topic)
	dst = strconv.AppendInt(append(dst, `,"partition":`...), int64(rec.Partition), 10)
	if rec.Offset != nil {
		dst = strconv.AppendInt(append(dst, `,"offset":`...), *rec.Offset, 10)
	}
	dst = append(AppendTime(append(dst, `,"time":`...), rec.Time), ',')
	d := Draft{
		Key: rec.Key, Type: rec.Type, Tags: rec.Tags, Headers: rec.Headers, HeaderList: rec.HeaderList, EventTime: rec.EventTime,
		Value: rec.Value, JSON: rec.JSON, Tombstone: rec.Tombstone,
	}
	return d.appendRest(dst)
}

// Append appends the draft as JSON on one line. It trusts a JSON value to be valid.
func (d *Draft) Append(dst []byte) []byte {
	dst = appendOptional(append(dst, '{'), `"topic":`, d.Topic)
	if d.Partition != nil {
		dst = append(strconv.AppendInt(append(dst, `"partition":`...), int64(*d.Partition), 10), ',')
	}
	return d.appendRest(dst)
}

// appendRest appends the fields that drafts and records share, and ends the object.
func (d *Draft) appendRest(dst []byte) []byte {
	if text, inBase64 := SplitKey(d.Key); inBase64 == nil {
		dst = appendOptional(dst, `"key":`, text)
	} else {
		dst = append(AppendString(append(dst, `"key_base64":`...), *inBase64), ',')
	}
	dst = appendOptional(dst, `"type":`, d.Type)
	if len(d.Tags) > 0 {
		dst = append(dst, `"tags":[`...)
		for _, tag := range d.Tags {
			dst = append(AppendString(dst, tag), ',')
		}
		dst = append(dst[:len(dst)-1], "],"...)
	}
	if len(d.Headers) > 0 {
		dst = append(dst, `"headers":{`...)
		for _, name := range slices.Sorted(maps.Keys(d.Headers)) {
			dst = append(AppendString(append(AppendString(dst, name), ':'), d.Headers[name]), ',')
		}
		dst = append(dst[:len(dst)-1], "},"...)
	}
	if len(d.HeaderList) > 0 {
		dst = append(AppendHeaderList(append(dst, `"header_list":`...), d.HeaderList), ',')
	}
	if !d.EventTime.IsZero() {
		dst = append(AppendTime(append(dst, `"event_time":`...), d.EventTime), ',')
	}
	switch {
	case d.Tombstone:
		dst = append(dst, `"tombstone":true`...)
	case d.JSON:
		dst = appendOneLine(append(dst, `"value":`...), d.Value)
	default:
		dst = append(base64.StdEncoding.AppendEncode(append(dst, `"value_base64":"`...), d.Value), '"')
	}
	return append(dst, '}')
}

func appendOptional(dst []byte, label, text string) []byte {
	if text == "" {
		return dst
	}
	return append(AppendString(append(dst, label...), text), ',')
}

// appendOneLine drops line breaks, which valid JSON holds only between tokens.
func appendOneLine(dst, value []byte) []byte {
	if bytes.IndexByte(value, '\n') < 0 && bytes.IndexByte(value, '\r') < 0 {
		return append(dst, value...)
	}
	for _, c := range value {
		if c != '\n' && c != '\r' {
			dst = append(dst, c)
		}
	}
	return dst
}

// AppendString appends text as a JSON string, with U+FFFD for invalid UTF-8.
func AppendString(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text)
	return dst
}
