// Package replica replicates opaque commands with hashicorp/raft, and applies
// them to a [Machine] over a store. It is the only part of logd that knows
// Raft's quirks; docs/internals/replication.md explains the design.
//
// [Open] a node, write with [Replica.Propose], and call [Replica.Sync] before a
// read that must be linearizable. Watch [Replica.Done]: a node whose storage
// fails stops by itself. Then [Replica.Close] it, which closes the Machine too.
package replica
