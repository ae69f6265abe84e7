package httpwire

import (
	"maps"
	"reflect"
	"slices"

	"github.com/logd/logd/api"
)

// Field describes a field of a message as the codecs treat it.
type Field struct {
	Name string
	Type reflect.Type
	// Owner is the struct that declares the field, which may be an embedded one.
	Owner reflect.Type
	// OmitZero fields are left out when zero. Positive ones refuse a zero.
	OmitZero, Positive bool
}

// Fields lists the fields of a struct.
func Fields(t reflect.Type) []Field { return describe(t, fieldsOf(t)) }

// RequestFields says where each field of a request travels on a route.
func RequestFields(t reflect.Type, method, path string) (inPath, inQuery, inBody []Field) {
	named, rest := splitFields(t, path)
	if hasBody(method) {
		return describe(t, named), nil, describe(t, rest)
	}
	return describe(t, named), describe(t, rest), nil
}

func describe(t reflect.Type, fields fieldList) (list []Field) {
	for _, f := range fields {
		owner := t
		if embedded := f.index[:len(f.index)-1]; len(embedded) > 0 {
			owner = t.FieldByIndex(embedded).Type
		}
		list = append(list, Field{Name: f.name, Type: t.FieldByIndex(f.index).Type, Owner: owner, OmitZero: f.omitZero, Positive: f.positive})
	}
	return list
}

// Problem is the type of a problem document.
var Problem = reflect.TypeFor[problem]()

// Codes lists every code, sorted.
func Codes() []api.Code { return slices.Sorted(maps.Keys(statuses)) }
