// Package jsonform is the JSON spelling of logd's values: records, times and
// durations, with a strict reader whose errors speak of fields and not of Go.
//
// It lies below package api, so that api's JSON methods and the HTTP API share
// one spelling without api exporting it.
package jsonform
