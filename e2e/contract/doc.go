// Package contract holds the tests of what docs/reference/compatibility.md promises:
// the Go API, the HTTP API and its OpenAPI document, and the formats on disk.
//
// The race detector would find nothing new in them, so they are built without it.
package contract
