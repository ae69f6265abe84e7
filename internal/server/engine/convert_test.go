package engine

import (
	"reflect"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
)

// fillFields sets every field in v. No two numbers or texts are the same.
func fillFields(v reflect.Value, next *int64) {
	*next++
	switch {
	case v.Type() == reflect.TypeFor[api.Start]():
		v.Set(reflect.ValueOf(api.After(api.Position(*next))))
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			fillFields(field, next)
		}
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fillFields(v.Elem(), next)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fillFields(v.Index(0), next)
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(*next).Convert(v.Type()))
	}
}

func wantEveryField[Request, Command any](t *testing.T, convert func(*Request) Command) {
	t.Helper()
	req := new(Request)
	fillFields(reflect.ValueOf(req).Elem(), new(int64))
	got, want := testkit.Must(json.Marshal(convert(req), store.JSON)), testkit.Must(json.Marshal(req, store.JSON))
	if string(got) != string(want) {
		t.Errorf("%T %s becomes the command %s", req, want, got)
	}
}

// The compiler does not notice if a hand-written conversion drops a request's new field.
func TestConversionsKeepEveryField(t *testing.T) {
	wantEveryField(t, declareCommand)
	wantEveryField(t, resetCommand)
	wantEveryField(t, rebuildCommand)
	wantEveryField(t, pollCommand)
	wantEveryField(t, passOverCommand)
}
