// Package api defines logd's records, settings, reports, errors and limits. JSON
// and the command line use the same names.
//
// Programs talk to logd through package client.
package api
