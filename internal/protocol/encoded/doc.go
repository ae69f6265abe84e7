// Package encoded holds the binary forms of records and commits, which are part
// of the data format.
//
// A commit is encoded once, into a [Batch]. Each record's [Body] then goes through
// the Raft log into a chunk, and back out in [Records], without being decoded.
package encoded
