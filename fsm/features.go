package fsm

import (
	"reflect"
	"strconv"
	"strings"
)

// Features is the highest format that this program supports. Members tell each
// other theirs, as their feature version.
const Features = 2

// Features returns the format that the cluster has taken up, which never falls.
func (v *View) Features() int { return max(v.Format, 1) }

// Since returns c as a command that came with a format. It must not be proposed to
// a cluster below that format, whose older members would stop.
func (c Command[In, Out]) Since(format int) Command[In, Out] {
	c.since = format
	return c
}

// For returns the argument to propose to a cluster that uses an older format, and
// the format that the cluster would need if it cannot take the command.
//
// A field that came with a later format is tagged `since:"2"`, and raises what the
// command needs when it is set. One tagged `since:"2,optional"` is left out instead,
// in a copy of the argument.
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

// eachLaterField calls fn for each field in v that is set, and came after format.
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
