// Package api is logd's vocabulary: records, settings, reports, errors and
// limits. Its names are the ones used in JSON and on the command line.
//
// Programs talk to logd through package client.
package api
