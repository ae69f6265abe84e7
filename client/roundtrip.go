package client

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/logd/logd/api"
)

// A fold that continues from a snapshot must give what a fold of every event gives. So a state
// is stored only if JSON brings it back exactly, and is read only into a type of the same shape.

// encodeExactly returns a state as JSON, or the reason why decoding that would give another state.
func encodeExactly[S any](state *S) ([]byte, error) {
	data, err := json.Marshal(state)
	if err != nil {
		return nil, err
	}
	if len(data) > api.MaxValueBytes {
		return nil, fmt.Errorf("it has %d bytes as JSON, and the limit is %d", len(data), api.MaxValueBytes)
	}
	decoded := new(S)
	if err := json.Unmarshal(data, decoded); err != nil {
		return nil, err
	}
	if !reflect.DeepEqual(state, decoded) {
		return nil, errors.New("it comes back changed from JSON, as unexported fields and interfaces do")
	}
	if sharesMemory(reflect.ValueOf(state)) {
		return nil, errors.New("two of its pointers, slices or maps share memory, and JSON would separate them")
	}
	return data, nil
}

// sharesMemory reports whether some memory can be reached from v in two ways.
func sharesMemory(v reflect.Value) bool {
	w := memoryWalk{sizes: map[uintptr]uintptr{}}
	w.visit(v)
	starts := slices.Sorted(maps.Keys(w.sizes))
	for i := 1; i < len(starts); i++ {
		w.shared = w.shared || starts[i-1]+w.sizes[starts[i-1]] > starts[i]
	}
	return w.shared
}

type memoryWalk struct {
	// sizes has the size of each block of memory that was reached, by its address.
	sizes  map[uintptr]uintptr
	shared bool
}

// enter notes the block that v refers to, and reports whether it has contents to visit.
func (w *memoryWalk) enter(v reflect.Value, size uintptr) bool {
	if v.IsNil() || size == 0 {
		return false
	}
	w.shared = w.shared || w.sizes[v.Pointer()] != 0
	w.sizes[v.Pointer()] = size
	return !w.shared
}

func (w *memoryWalk) visit(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		if w.enter(v, v.Type().Elem().Size()) {
			w.visit(v.Elem())
		}
	case reflect.Interface:
		w.visit(v.Elem())
	case reflect.Map:
		if w.enter(v, 1) {
			for _, item := range v.Seq2() {
				w.visit(item)
			}
		}
	case reflect.Slice, reflect.Array:
		if v.Kind() == reflect.Array || w.enter(v, uintptr(v.Cap())*v.Type().Elem().Size()) {
			for i := range v.Len() {
				w.visit(v.Index(i))
			}
		}
	case reflect.Struct:
		if v.Type() != reflect.TypeFor[time.Time]() { // Times share their zones, which never change.
			for i := range v.NumField() {
				w.visit(v.Field(i))
			}
		}
	}
}

// shapeOf describes a type's structure. Within lists the types that enclose it.
func shapeOf(t reflect.Type, within []reflect.Type) string {
	if depth := slices.Index(within, t); depth >= 0 {
		return fmt.Sprint("^", depth)
	}
	within = append(slices.Clip(within), t)
	shape := t.Kind().String()
	switch t.Kind() {
	case reflect.Map:
		shape += "[" + shapeOf(t.Key(), within) + "]" + shapeOf(t.Elem(), within)
	case reflect.Array:
		shape += fmt.Sprint("[", t.Len(), "]", shapeOf(t.Elem(), within))
	case reflect.Pointer, reflect.Slice:
		shape += " " + shapeOf(t.Elem(), within)
	case reflect.Struct:
		if t == reflect.TypeFor[time.Time]() { // Its fields differ between versions of Go.
			return "time"
		}
		for f := range t.Fields() {
			shape += fmt.Sprintf("{%s %q %s}", f.Name, f.Tag.Get("json"), shapeOf(f.Type, within))
		}
	}
	return shape
}
