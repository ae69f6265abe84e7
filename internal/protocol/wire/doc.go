// Package wire is what the engine, the HTTP API and the client agree on: one
// table of operations behind a [Backend], their messages, and the codecs.
//
// Records travel and are stored in one encoding, [Body]. A commit is encoded
// once, into a [Batch], and those bytes go through the Raft log into a chunk and
// back out in [Records] without being taken apart.
package wire
