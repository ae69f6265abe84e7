package httpwire

import (
	"bytes"
	"fmt"
	"reflect"
	"strconv"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/jsonform"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/validate"
)

// Unmarshal reads what [Marshal] returns into v, which must be a pointer, by the
// strict rules for requests. Records must be of type api.Record.
func Unmarshal(data []byte, v any) error {
	d := decoder{r: jsonform.NewReader(bytes.Clone(data))}
	return d.finish(d.value(reflect.ValueOf(v).Elem()))
}

// Refusal turns a fault in the input into the error that its sender gets.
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
	return &api.Error{Code: api.ErrInvalid, Field: fault.Field, Detail: fault.Error()}
}

type decoder struct {
	r *jsonform.Reader
	// reply skips unknown fields, and takes numbers and lists as they come.
	reply bool
	// sides holds the records of a frame. Each is handed out once.
	sides [][]byte
	// within is the field in hand, and overflow the refusal of a list too long.
	within   string
	overflow *api.Error
}

func (d *decoder) finish(fault *jsonform.Error) error {
	if fault == nil {
		fault = d.r.End()
	}
	switch {
	case d.overflow != nil:
		return d.overflow
	case fault != nil:
		return Refusal(fault)
	}
	return nil
}

func (d *decoder) value(v reflect.Value) *jsonform.Error {
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return d.value(v.Elem())
	case reflect.Bool:
		b, err := d.r.Bool()
		v.SetBool(b)
		return err
	case reflect.String:
		s, err := d.r.String()
		v.SetString(s)
		return err
	case reflect.Slice:
		return d.list(v)
	case reflect.Map:
		return d.mapping(v)
	case reflect.Struct:
		return d.structure(v)
	}
	return d.number(v)
}

func (d *decoder) number(v reflect.Value) (err *jsonform.Error) {
	var text string
	if v.Type() == durationType {
		text, err = d.r.Scalar(`a duration like "5s"`)
	} else {
		text, err = d.r.Number()
	}
	if err != nil {
		return err
	}
	if !d.reply || !v.CanInt() || text == "" || text[0] != '-' {
		return parseScalar(v, text)
	}
	err = parseScalar(v, text[1:])
	v.SetInt(-v.Int())
	return err
}

// maxItems bounds a list in a request, whose items may take thirty times the
// memory of their spelling. The engine applies any lower limit.
func maxItems(name string) int {
	switch name {
	case "records", "acks":
		return api.MaxCommitRecords
	case "conditions":
		return api.MaxCommitConditions
	case "keys":
		return api.MaxPageRecords
	}
	return validate.MaxConsumerPartitions
}

// TooMany refuses a list that has passed its limit, and was read no further.
func TooMany(field string, limit int) *api.Error {
	return &api.Error{
		Code: api.ErrTooLarge, Field: field, Limit: int64(limit),
		Detail: fmt.Sprintf("%s: there are more than the limit of %d; send them in several requests", field, limit),
	}
}

func (d *decoder) list(v reflect.Value) *jsonform.Error {
	if v.Type() == bytesType {
		b, err := d.r.Base64()
		v.SetBytes(b)
		return err
	}
	name := d.within
	limit := maxItems(name)
	v.Set(reflect.MakeSlice(v.Type(), 0, 0))
	return d.r.List(func(i int) *jsonform.Error {
		if i == limit && !d.reply {
			d.overflow = TooMany(name, limit)
			return jsonform.Errorf("too many")
		}
		v.Grow(1)
		v.SetLen(i + 1)
		return d.value(v.Index(i))
	})
}

func (d *decoder) mapping(v reflect.Value) *jsonform.Error {
	t := v.Type()
	v.Set(reflect.MakeMap(t))
	return d.r.Object(func(name []byte) *jsonform.Error {
		key, item := reflect.ValueOf(string(name)).Convert(t.Key()), reflect.New(t.Elem()).Elem()
		if v.MapIndex(key).IsValid() {
			return jsonform.Repeated()
		}
		err := d.value(item)
		v.SetMapIndex(key, item)
		return err
	})
}

func (d *decoder) structure(v reflect.Value) *jsonform.Error {
	switch v.Type() {
	case timeType:
		t, err := d.r.Time()
		v.Set(reflect.ValueOf(t))
		return err
	case startType:
		return d.start(v.Addr().Interface().(*api.Start))
	case draftType:
		return (*jsonform.Draft)(v.Addr().Interface().(*api.Draft)).Read(d.r)
	case recordType:
		return (*recordForm)(v.Addr().Interface().(*api.Record)).Read(d.r)
	case wireRecordType, wireRecordsType:
		return d.side(v.Addr().Interface())
	case leaseType:
		if d.r.Peek() == '"' {
			return d.value(v.FieldByName("Token"))
		}
	}
	return d.object(v, fieldsOf(v.Type()))
}

// start keeps a reply's starting point that it cannot read, as a kind that every node
// refuses. Left zero, it would stand for the default if it were sent back.
func (d *decoder) start(into *api.Start) *jsonform.Error {
	if !d.reply {
		return (*startForm)(into).Read(d.r)
	}
	raw, fault := d.r.Raw()
	if fault == nil && (*startForm)(into).Read(jsonform.NewReader(raw)) != nil {
		*into = api.Start{Kind: api.StartKind(raw)}
	}
	return fault
}

// object takes a field that is null as not given, unless that would widen the request.
func (d *decoder) object(v reflect.Value, fields fieldList) *jsonform.Error {
	seen := make([]bool, len(fields))
	return d.r.Object(func(name []byte) *jsonform.Error {
		i := fields.find(string(name))
		switch {
		case i < 0 && d.reply:
			_, err := d.r.Raw()
			return err
		case i < 0:
			return jsonform.Unknown("field", fields.names())
		case seen[i]:
			return jsonform.Repeated()
		}
		if seen[i] = true; d.r.Null() {
			if fields[i].nonEmpty && !d.reply {
				return errEmpty()
			}
			return nil
		}
		d.within = fields[i].name
		fv := v.FieldByIndex(fields[i].index)
		if err := d.value(fv); err != nil || d.reply {
			return err
		}
		return fields[i].checkGiven(fv)
	})
}

// side fills a *encoded.Record or *encoded.Records from the frame.
func (d *decoder) side(into any) *jsonform.Error {
	text, fault := d.r.Number()
	if fault != nil {
		return fault
	}
	i, err := strconv.Atoi(text)
	if err != nil || i < 0 || i >= len(d.sides) {
		return jsonform.Errorf("the frame has no part %.20s", text)
	}
	list, err := encoded.ParseRecords(d.sides[i])
	if err != nil {
		return jsonform.Errorf("%v", err)
	}
	d.sides[i] = nil
	switch into := into.(type) {
	case *encoded.Records:
		*into = list
	case *encoded.Record:
		if list.Len() != 1 {
			return jsonform.Errorf("expected one record, not %d", list.Len())
		}
		for r := range list.All() {
			*into = *r
		}
	}
	return nil
}
