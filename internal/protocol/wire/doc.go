// Package wire is what the engine, the HTTP API and the client agree on: one
// table of operations behind a [Backend], and their messages.
package wire
