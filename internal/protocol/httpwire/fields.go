package httpwire

import (
	"cmp"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/logd/logd/internal/jsonform"
)

// Field is a field of a message, with what its tags say.
type Field struct {
	// Name is the JSON name.
	Name, GoName string
	Type         reflect.Type
	Index        []int
	// Owner is the struct that declares the field, which may be an embedded one.
	Owner    reflect.Type
	OmitZero bool
	// Positive and NonEmpty are set by the tags "positive" and "nonempty". In such a
	// field the zero value means "not given", so a request may not send it.
	Positive, NonEmpty bool
	// Base64 marks the second name, ending in _base64, of a key that has the tag "base64".
	Base64 bool
	// InURL is set by the tag "url", for a parameter of a request that has a body.
	InURL bool
}

var fieldCache sync.Map // reflect.Type to []Field

// Fields lists the JSON fields of a struct, including those of embedded structs.
func Fields(t reflect.Type) []Field {
	if fields, ok := fieldCache.Load(t); ok {
		return fields.([]Field)
	}
	var fields []Field
	for f := range t.Fields() {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		if f.Anonymous {
			for _, inner := range Fields(f.Type) {
				inner.Index = slices.Concat(f.Index, inner.Index)
				fields = append(fields, inner)
			}
		} else if f.IsExported() && name != "-" {
			_, positive := f.Tag.Lookup("positive")
			_, nonEmpty := f.Tag.Lookup("nonempty")
			_, inURL := f.Tag.Lookup("url")
			fields = append(fields, Field{
				Name: cmp.Or(name, f.Name), GoName: f.Name, Type: f.Type, Index: f.Index, Owner: t,
				OmitZero: options == "omitzero", Positive: positive, NonEmpty: nonEmpty, InURL: inURL,
			})
			if _, ok := f.Tag.Lookup("base64"); ok {
				fields = append(fields, Field{Name: name + "_base64", GoName: f.Name, Type: f.Type, Index: f.Index, Owner: t, OmitZero: true, Base64: true})
			}
		}
	}
	fieldCache.Store(t, fields)
	return fields
}

func indexOf(fields []Field, name string) int {
	return slices.IndexFunc(fields, func(f Field) bool { return f.Name == name })
}

func namesOf(fields []Field) (names []string) {
	for _, f := range fields {
		names = append(names, f.Name)
	}
	return names
}

// checkZero returns the error, if any, for a request that sends the field's zero value.
func (f *Field) checkZero() *jsonform.Error {
	switch {
	case f.Positive:
		return jsonform.Errorf("it must be above 0; leave it out for the default")
	case f.NonEmpty:
		return errEmpty()
	}
	return nil
}

// errEmpty refuses an empty value that would otherwise mean "all". An unset variable
// in a script is the usual cause.
func errEmpty() *jsonform.Error {
	return jsonform.Errorf("it is empty; give a value, or leave it out")
}

// Layout says which fields of a request travel in the path, the query and the body.
type Layout struct {
	Path, Query, Body []Field
	// bodyType is a struct of just the fields in Body, for the JSON library.
	bodyType reflect.Type
}

type layoutKey struct {
	request      reflect.Type
	method, path string
}

var layoutCache sync.Map // layoutKey to *Layout

// LayoutOf returns the layout of a request type on a route.
func LayoutOf(request reflect.Type, method, path string) *Layout {
	if l, ok := layoutCache.Load(layoutKey{request, method, path}); ok {
		return l.(*Layout)
	}
	l := new(Layout)
	var body []reflect.StructField
	for i, f := range Fields(request) {
		switch {
		case strings.Contains(path, "{"+f.Name+"}"):
			l.Path = append(l.Path, f)
		case hasBody(method) && !f.InURL:
			l.Body = append(l.Body, f)
			body = append(body, reflect.StructField{Name: fmt.Sprint("Field", i), Type: f.Type, Tag: request.FieldByIndex(f.Index).Tag})
		default:
			l.Query = append(l.Query, f)
		}
	}
	l.bodyType = reflect.StructOf(body)
	layoutCache.Store(layoutKey{request, method, path}, l)
	return l
}

func hasBody(method string) bool { return method != http.MethodGet && method != http.MethodDelete }
