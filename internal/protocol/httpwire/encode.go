package httpwire

import (
	"encoding/base64"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/jsonform"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/validate"
)

// Marshal returns v as the HTTP API spells it, on one line: durations and times
// are text, a list is never null, and a record's value keeps its tokens.
func Marshal(v any) ([]byte, error) {
	var e encoder
	e.value(reflect.ValueOf(v))
	return e.buf, e.err
}

// AppendRecord appends r as JSON on one line. It copies the value unparsed.
func AppendRecord(dst []byte, r *encoded.Record) []byte {
	decoded := r.Decode()
	return (*recordForm)(&decoded).Append(dst)
}

// encoder writes JSON itself because a library's encoder parses every raw value
// that it is given, and pages consist of little else.
type encoder struct {
	buf []byte
	err error
	// framed moves records to sides, and leaves each list's index in its place.
	framed bool
	sides  [][]byte
	// exact refuses text that JSON would change. within is the field in hand.
	exact  bool
	within string
}

func (e *encoder) value(v reflect.Value) {
	switch v.Kind() {
	case reflect.Invalid:
		e.buf = append(e.buf, "null"...)
	case reflect.Pointer, reflect.Interface:
		e.value(v.Elem())
	case reflect.Bool:
		e.buf = strconv.AppendBool(e.buf, v.Bool())
	case reflect.String:
		e.text(v.String())
	case reflect.Int, reflect.Int32, reflect.Int64:
		if v.Type() == durationType {
			e.text(jsonform.FormatDuration(time.Duration(v.Int())))
		} else {
			e.buf = strconv.AppendInt(e.buf, v.Int(), 10)
		}
	case reflect.Uint, reflect.Uint32, reflect.Uint64:
		e.buf = strconv.AppendUint(e.buf, v.Uint(), 10)
	case reflect.Float64:
		e.buf = jsontext.AppendFloat(e.buf, v.Float(), 64)
	case reflect.Slice:
		e.list(v)
	case reflect.Map:
		e.mapping(v)
	case reflect.Struct:
		e.structure(v)
	default:
		e.err = fmt.Errorf("%s has no JSON form", v.Type())
	}
}

func (e *encoder) text(s string) {
	// A handler's error is prose, and must get through whatever it holds.
	if e.exact && e.within != "error" && !utf8.ValidString(s) {
		e.err = validate.Invalid(e.within, "%.80q is not UTF-8", s)
	}
	e.buf = jsonform.AppendString(e.buf, s)
}

// end closes a list or object whose every item was followed by a comma.
func (e *encoder) end(bracket byte) {
	if last := len(e.buf) - 1; e.buf[last] == ',' {
		e.buf = e.buf[:last]
	}
	e.buf = append(e.buf, bracket)
}

func (e *encoder) list(v reflect.Value) {
	if v.Type() == bytesType {
		e.text(base64.StdEncoding.EncodeToString(v.Bytes()))
		return
	}
	e.buf = append(e.buf, '[')
	for i := range v.Len() {
		e.value(v.Index(i))
		e.buf = append(e.buf, ',')
	}
	e.end(']')
}

func (e *encoder) member(name string, v reflect.Value) {
	e.buf = append(jsonform.AppendString(e.buf, name), ':')
	e.within = name
	e.value(v)
	e.buf = append(e.buf, ',')
}

func (e *encoder) mapping(v reflect.Value) {
	if v.Type().Key().Kind() != reflect.String {
		e.err = fmt.Errorf("%s has no JSON form", v.Type())
		return
	}
	keys := v.MapKeys()
	slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
	e.buf = append(e.buf, '{')
	for _, key := range keys {
		e.member(key.String(), v.MapIndex(key))
	}
	e.end('}')
}

func (e *encoder) structure(v reflect.Value) {
	switch v.Type() {
	case timeType:
		e.buf = jsonform.AppendTime(e.buf, v.Interface().(time.Time))
	case startType:
		e.buf = new(startForm(v.Interface().(api.Start))).Append(e.buf)
	case draftType:
		e.buf = new(jsonform.Draft(v.Interface().(api.Draft))).Append(e.buf)
	case recordType:
		e.buf = new(recordForm(v.Interface().(api.Record))).Append(e.buf)
	case wireRecordType:
		e.record(new(v.Interface().(encoded.Record)))
	case wireRecordsType:
		e.records(new(v.Interface().(encoded.Records)))
	default:
		e.object(v, fieldsOf(v.Type()))
	}
}

func (e *encoder) object(v reflect.Value, fields fieldList) {
	e.buf = append(e.buf, '{')
	for _, f := range fields {
		if fv := v.FieldByIndex(f.index); !f.omitZero || !isZero(fv) {
			e.member(f.name, fv)
		}
	}
	e.end('}')
}

func isZero(v reflect.Value) bool {
	return v.IsZero() || v.Type() == timeType && v.Interface().(time.Time).IsZero()
}

func (e *encoder) record(r *encoded.Record) {
	if !e.framed {
		e.buf = AppendRecord(e.buf, r)
		return
	}
	var one encoded.Records
	one.Append(r)
	e.records(&one)
}

// recordSpelling is about what JSON adds to a record's encoded size.
const recordSpelling = 128

func (e *encoder) records(list *encoded.Records) {
	if e.framed {
		e.buf = strconv.AppendInt(e.buf, int64(len(e.sides)), 10)
		e.sides = append(e.sides, list.Bytes())
		return
	}
	e.buf = append(slices.Grow(e.buf, len(list.Bytes())+(list.Len()+2)*recordSpelling), '[')
	for r := range list.All() {
		e.buf = append(AppendRecord(e.buf, r), ',')
	}
	e.end(']')
}
