package httpwire

import (
	"bytes"
	"errors"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/jsonform"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/validate"
)

// Marshal returns v in the JSON of the HTTP API, on one line. Durations and times are
// strings, a list is never null, and a record's value is copied unchanged.
func Marshal(v any) ([]byte, error) {
	text, records, err := marshalOutline(v, false)
	return insertRecords(text, records), err
}

// AppendRecord appends r as JSON on one line. It copies the value without parsing it.
func AppendRecord(dst []byte, r *encoded.Record) []byte {
	decoded := r.Decode()
	return (*jsonform.Record[api.Position])(&decoded).Append(dst)
}

// placeholder is a record or a list of records that an outline leaves out.
type placeholder struct {
	value any
	// end is the offset in the outline just after the number that stands for it.
	end int64
}

// encoder is pooled because the library caches its look-ups in the options.
type encoder struct {
	lenient, strict json.Options
	placeholders    []placeholder
}

var encoders = sync.Pool{New: func() any {
	e := new(encoder)
	marshalers := json.JoinMarshalers(
		leaveOut[encoded.Records](e), leaveOut[encoded.Record](e), leaveOut[api.Record](e), leaveOut[api.Draft](e),
		json.MarshalToFunc(func(enc *jsontext.Encoder, d *time.Duration) error {
			return enc.WriteToken(jsontext.String(jsonform.FormatDuration(*d)))
		}),
		json.MarshalToFunc(func(enc *jsontext.Encoder, t *time.Time) error {
			return enc.WriteValue(jsonform.AppendTime(enc.AvailableBuffer(), *t))
		}),
	)
	e.lenient = json.JoinOptions(json.Deterministic(true), jsontext.AllowInvalidUTF8(true), json.WithMarshalers(marshalers))
	e.strict = json.JoinOptions(e.lenient, json.WithMarshalers(json.JoinMarshalers(marshalers, json.MarshalToFunc(checkUTF8))))
	return e
}}

func leaveOut[T any](e *encoder) *json.Marshalers {
	return json.MarshalToFunc(func(enc *jsontext.Encoder, value *T) error {
		err := enc.WriteToken(jsontext.Int(int64(len(e.placeholders))))
		e.placeholders = append(e.placeholders, placeholder{value, enc.OutputOffset()})
		return err
	})
}

// checkUTF8 refuses a string that JSON would change, and leaves any other to the
// library. A handler's error is only prose, so it is sent whatever it holds.
func checkUTF8(enc *jsontext.Encoder, s *string) error {
	if !utf8.ValidString(*s) {
		path := enc.StackPointer()
		if kind, length := enc.StackIndex(enc.StackDepth()); kind == '[' && length > 0 {
			path = path.Parent()
		}
		if field := path.LastToken(); field != "error" {
			return validate.Invalid(field, "%.80q is not UTF-8", *s)
		}
	}
	return errors.ErrUnsupported
}

// marshalOutline returns v as JSON in which each record, or list of records, is
// replaced by its index in the result. Records bypass the library because it would
// parse and reformat their values, which make up most of a page: see BenchmarkPage.
// If strict is set, a string that is not UTF-8 is an error.
func marshalOutline(v any, strict bool) ([]byte, []placeholder, error) {
	e := encoders.Get().(*encoder)
	defer func() {
		e.placeholders = nil
		encoders.Put(e)
	}()
	options := e.lenient
	if strict {
		options = e.strict
	}
	text, err := json.Marshal(v, options)
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return nil, nil, refusal
	} else if err != nil {
		return nil, nil, err
	}
	return text, e.placeholders, nil
}

// recordJSONBytes is about what JSON adds to a record's encoded size.
const recordJSONBytes = 128

// insertRecords turns an outline into complete JSON.
func insertRecords(outline []byte, placeholders []placeholder) []byte {
	if len(placeholders) == 0 {
		return outline
	}
	var dst []byte
	var copied int64
	for _, p := range placeholders {
		dst = append(dst, bytes.TrimRight(outline[copied:p.end], "0123456789")...)
		copied = p.end
		switch value := p.value.(type) {
		case *api.Draft:
			dst = (*jsonform.Draft)(value).Append(dst)
		case *api.Record:
			dst = (*jsonform.Record[api.Position])(value).Append(dst)
		case *encoded.Record:
			dst = AppendRecord(dst, value)
		case *encoded.Records:
			dst = append(slices.Grow(dst, len(outline)+len(value.Bytes())+(value.Len()+1)*recordJSONBytes), '[')
			for r := range value.All() {
				dst = append(AppendRecord(dst, r), ',')
			}
			dst = append(bytes.TrimSuffix(dst, []byte(",")), ']')
		}
	}
	return append(dst, outline[copied:]...)
}
