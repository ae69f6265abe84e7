package httpwire

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/jsonform"
	"github.com/logd/logd/internal/protocol/validate"
)

// Unmarshal reads a request's JSON into the struct that v points to, as strictly as
// [DecodeRequest] does.
func Unmarshal(data []byte, v any) error { return unmarshalRequest(bytes.Clone(data), v) }

// Refusal turns an error in the input into the error that its sender gets.
func Refusal(fault *jsonform.Error) *api.Error {
	if fault.Field == "" {
		fault = fault.In("body")
	}
	if fault.TooDeep {
		return &api.Error{
			Code: api.ErrTooLarge, Field: fault.Field, Limit: api.MaxJSONDepth,
			Detail: fmt.Sprintf("%v: the limit is %d levels", fault, api.MaxJSONDepth),
		}
	}
	if fault.Limit > 0 {
		return &api.Error{Code: api.ErrTooLarge, Field: fault.Field, Limit: int64(fault.Limit), Detail: fault.Error()}
	}
	return &api.Error{Code: api.ErrInvalid, Field: fault.Field, Detail: fault.Error()}
}

// requestDecoder adds logd's rules for requests to the library's. It is pooled because
// the library caches its look-ups in the options.
type requestDecoder struct {
	options json.Options
	reader  *jsonform.Reader
	root    reflect.Type
}

var requestDecoders = sync.Pool{New: func() any {
	d := new(requestDecoder)
	d.options = json.JoinOptions(json.RejectUnknownMembers(true), jsontext.AllowDuplicateNames(false), json.WithUnmarshalers(json.UnmarshalFromFunc(d.value)))
	return d
}}

// unmarshalRequest fills v, whose records' values then alias data.
func unmarshalRequest(data []byte, v any) error {
	r := jsonform.NewReader(data)
	d := requestDecoders.Get().(*requestDecoder)
	d.reader, d.root = r, reflect.TypeOf(v).Elem()
	err := json.UnmarshalDecode(r.Decoder, v, d.options)
	d.reader = nil
	requestDecoders.Put(d)

	depth := r.Decoder.StackDepth()
	semantic, _ := errors.AsType[*json.SemanticError](err)
	switch refusal, ok := errors.AsType[*api.Error](err); {
	case ok:
		return refusal
	case errors.Is(err, json.ErrUnknownName):
		return Refusal(r.Locate(jsonform.Unknown("field", namesOf(Fields(semantic.GoType))), depth))
	case err != nil:
		return Refusal(r.Locate(r.Malformed(err), depth-1))
	}
	if fault := r.End(); fault != nil {
		return Refusal(fault)
	}
	return nil
}

// These types let [requestDecoder.value] hand a value back to the library, and tell
// that it has done so when it is called for the value again.
type (
	plainLease  api.Lease
	draftList   []api.Draft
	singleDraft api.Draft
)

// value is called by the library before each value. It reads scalars and the types that
// have a syntax of their own. It only checks the rest, and returns
// [errors.ErrUnsupported], which tells the library to read them.
func (d *requestDecoder) value(dec *jsontext.Decoder, into any) error {
	r, v, depth := d.reader, reflect.ValueOf(into).Elem(), dec.StackDepth()
	parent, index := dec.StackIndex(depth)
	if parent == '[' && index >= lowestListLimit {
		if name := dec.StackPointer().Parent().LastToken(); index == int64(listLimit(name)) {
			return Refusal(r.Locate(jsonform.TooMany(int(index)), depth-1))
		}
	}
	var fault *jsonform.Error
	if parent == '{' && (r.Peek() == 'n' || r.EmptyListIsNext()) && d.field(dec).NonEmpty {
		return Refusal(r.Locate(errEmpty(), depth))
	} else if parent == '{' && r.Null() { // A null field counts as left out.
		return nil
	}
	switch into := into.(type) {
	case *[]api.Draft: // A record's value may repeat a name.
		return json.UnmarshalDecode(dec, (*draftList)(into), jsontext.AllowDuplicateNames(true))
	case *draftList:
		*into = draftList{}
		fault = r.List(func(i int) *jsonform.Error {
			if i == api.MaxCommitRecords {
				return jsonform.TooMany(i)
			}
			*into = append(*into, api.Draft{})
			return (*jsonform.Draft)(&(*into)[i]).Read(r)
		})
	case *api.Draft:
		return json.UnmarshalDecode(dec, (*singleDraft)(into), jsontext.AllowDuplicateNames(true))
	case *singleDraft:
		fault = (*jsonform.Draft)(into).Read(r)
	case *api.Start:
		fault = (*jsonform.Start[api.StartKind, api.Clock, api.Position])(into).Read(r)
	case *api.Lease:
		return unmarshalLease(dec, into)
	case *api.Condition:
		var form jsonform.Condition
		if err := json.UnmarshalDecode(dec, &form); err != nil {
			return err
		}
		*into = api.Condition{Topic: form.Topic, Tags: form.Tags, Types: form.Types, After: api.Position(form.After)}
		into.Key, fault = jsonform.JoinKey(form.Key, form.KeyBase64)
	case *time.Time:
		*into, fault = r.Time()
	case *bool:
		*into, fault = r.Bool()
	default:
		switch kind := v.Kind(); {
		case kind == reflect.Pointer, kind == reflect.Struct && r.Peek() == '{', kind == reflect.Slice && r.Peek() == '[':
			return errors.ErrUnsupported
		case kind == reflect.Struct:
			fault = r.Expected("an object")
		case kind == reflect.Slice:
			fault = r.Expected("a list")
		default:
			if fault = readScalar(r, v); fault == nil && parent == '{' && v.IsZero() {
				if f := d.field(dec); f.Type == v.Type() { // A pointer to zero is a given value.
					fault = f.checkZero()
				}
			}
		}
	}
	if fault != nil {
		return Refusal(r.Locate(fault, depth))
	}
	return nil
}

// field returns the field whose name the decoder has just read.
func (d *requestDecoder) field(dec *jsontext.Decoder) (f *Field) {
	t := d.root
	for step := range dec.StackPointer().Tokens() {
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		if t.Kind() == reflect.Slice {
			t = t.Elem()
		} else {
			fields := Fields(t)
			f = &fields[indexOf(fields, step)]
			t = f.Type
		}
	}
	return f
}

// readScalar reads a string, a duration or a number, by the same rules as in a URL.
func readScalar(r *jsonform.Reader, v reflect.Value) (fault *jsonform.Error) {
	var text string
	switch {
	case v.Kind() == reflect.String:
		text, fault = r.String()
	case v.Type() == durationType:
		text, fault = r.Scalar(`a duration like "5s"`)
	default:
		text, fault = r.Number()
	}
	if fault != nil {
		return fault
	}
	return parseScalar(v, text)
}

// unmarshalLease reads a lease or its bare token. Unlike the lease's own method, it keeps
// the decoder's options.
func unmarshalLease(dec *jsontext.Decoder, l *api.Lease) error {
	if dec.PeekKind() == '"' {
		return json.UnmarshalDecode(dec, &l.Token)
	}
	return json.UnmarshalDecode(dec, (*plainLease)(l))
}

const lowestListLimit = min(api.MaxCommitRecords, api.MaxCommitSchedules, api.MaxCommitConditions, api.MaxPageRecords, validate.MaxConsumerPartitions)

// listLimit bounds a list in a request, because a decoded item may take thirty times
// the memory of its JSON. The engine applies any lower limit.
func listLimit(name string) int {
	switch name {
	case "records", "acks":
		return api.MaxCommitRecords
	case "schedules", "cancel_schedules":
		return api.MaxCommitSchedules
	case "conditions":
		return api.MaxCommitConditions
	case "keys", "keys_base64":
		return api.MaxPageRecords
	}
	return validate.MaxConsumerPartitions
}
