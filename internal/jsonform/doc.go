// Package jsonform holds the JSON syntax that is particular to logd: records, starting
// points, times and durations. Its [Reader] wraps the JSON library's tokenizer, and
// gives errors that name a field instead of a Go type.
//
// Package api's JSON methods and the HTTP API both use it. It lies below api, so that
// api need not export it, and therefore repeats the fields of three api types.
package jsonform
