package httpwire

import (
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/jsonform"
	"github.com/logd/logd/internal/protocol/encoded"
)

// The types that have a spelling of their own.
var (
	timeType        = reflect.TypeFor[time.Time]()
	durationType    = reflect.TypeFor[time.Duration]()
	bytesType       = reflect.TypeFor[[]byte]()
	startType       = reflect.TypeFor[api.Start]()
	leaseType       = reflect.TypeFor[api.Lease]()
	draftType       = reflect.TypeFor[api.Draft]()
	recordType      = reflect.TypeFor[api.Record]()
	wireRecordType  = reflect.TypeFor[encoded.Record]()
	wireRecordsType = reflect.TypeFor[encoded.Records]()
)

type (
	startForm  = jsonform.Start[api.StartKind, api.Clock, api.Position]
	recordForm = jsonform.Record[api.Position]
)

// field is a struct's field as JSON sees it.
type field struct {
	name     string
	index    []int
	omitZero bool
	// positive and nonEmpty are set by the tags "positive" and "nonempty".
	positive, nonEmpty bool
}

type fieldList []field

var fieldCache sync.Map // reflect.Type to fieldList

// fieldsOf lists a struct's fields, with those of embedded structs in line.
func fieldsOf(t reflect.Type) fieldList {
	if list, ok := fieldCache.Load(t); ok {
		return list.(fieldList)
	}
	var list fieldList
	for f := range t.Fields() {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case f.Anonymous && name == "" && f.Type.Kind() == reflect.Struct:
			for _, inner := range fieldsOf(f.Type) {
				inner.index = slices.Concat(f.Index, inner.index)
				list = append(list, inner)
			}
		case f.IsExported() && name != "-":
			if name == "" {
				name = f.Name
			}
			_, positive := f.Tag.Lookup("positive")
			_, nonEmpty := f.Tag.Lookup("nonempty")
			list = append(list, field{name: name, index: f.Index, omitZero: options == "omitzero", positive: positive, nonEmpty: nonEmpty})
		}
	}
	fieldCache.Store(t, list)
	return list
}

func (l fieldList) find(name string) int {
	return slices.IndexFunc(l, func(f field) bool { return f.name == name })
}

func (l fieldList) names() []string {
	names := make([]string, len(l))
	for i, f := range l {
		names[i] = f.name
	}
	return names
}

// splitFields divides a request's fields into those that path names and the rest.
func splitFields(t reflect.Type, path string) (inPath, rest fieldList) {
	for _, f := range fieldsOf(t) {
		if strings.Contains(path, "{"+f.name+"}") {
			inPath = append(inPath, f)
		} else {
			rest = append(rest, f)
		}
	}
	return inPath, rest
}

// checkGiven refuses a zero that the request's type would take for "not given".
func (f *field) checkGiven(v reflect.Value) *jsonform.Error {
	if f.positive && v.IsZero() {
		return jsonform.Errorf("it must be above 0; leave it out for the default")
	}
	if f.nonEmpty && (v.IsZero() || v.Kind() == reflect.Slice && v.Len() == 0) {
		return errEmpty()
	}
	return nil
}

// errEmpty refuses what an unset variable gives, and would else be taken for "all".
func errEmpty() *jsonform.Error {
	return jsonform.Errorf("it is empty; give a value, or leave it out")
}
