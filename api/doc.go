// Package api is logd's vocabulary: records, settings, reports, errors and
// limits. Its names are the ones used in JSON and on the command line.
//
// Programs talk to logd through package client.
package api

// Position is a record's place in the one sequence that all topics share.
// Positions start at 1; 0 means "before everything".
type Position uint64

// State is what a consumer is doing. It is the same on every instance.
type State string
