package fsm

import (
	"reflect"
	"strconv"
	"strings"
)

// Features is the highest format that this program supports. Members report it to each
// other as their feature version.
const Features = 2

// Features returns the format that the cluster uses. It never falls.
func (v *View) Features() int { return max(v.Format, 1) }

// Since marks c as introduced by a format. It must not be proposed to a cluster below that
// format, because the older members would stop.
func (c Command[In, Out]) Since(format int) Command[In, Out] {
	c.since = format
	return c
}

// For adapts an argument to a cluster that uses an older format. It also returns the
// format that the command needs: if that is higher, the command must not be proposed.
//
// A field tagged `since:"2"` raises what the command needs when it is set. A field tagged
// `since:"2,optional"` is cleared instead, in a copy of the argument.
func (c Command[In, Out]) For(format int, in *In) (out *In, needs int) {
	needs, drop := c.since, false
	eachLaterField(reflect.ValueOf(in), format, func(_ reflect.Value, since int, optional bool) {
		if drop = drop || optional; !optional {
			needs = max(needs, since)
		}
	})
	if !drop {
		return in, needs
	}
	data, err := c.in.append(nil, in)
	if err == nil {
		out, err = c.in.decode(data)
	}
	if err != nil {
		return in, needs // Encode refuses it too.
	}
	eachLaterField(reflect.ValueOf(out), format, func(field reflect.Value, _ int, _ bool) { field.SetZero() })
	return out, needs
}

// eachLaterField calls fn for each field in v that is set, and was introduced after
// format.
func eachLaterField(v reflect.Value, format int, fn func(field reflect.Value, since int, optional bool)) {
	switch v.Kind() {
	case reflect.Pointer:
		eachLaterField(v.Elem(), format, fn)
	case reflect.Slice:
		if kind := v.Type().Elem().Kind(); kind == reflect.Struct || kind == reflect.Pointer {
			for _, item := range v.Seq2() {
				eachLaterField(item, format, fn)
			}
		}
	case reflect.Struct:
		for f, field := range v.Fields() {
			tag, optional := strings.CutSuffix(f.Tag.Get("since"), ",optional")
			if since, _ := strconv.Atoi(tag); since > format && !field.IsZero() {
				fn(field, since, optional)
			} else if f.IsExported() {
				eachLaterField(field, format, fn)
			}
		}
	}
}
