// Package replica replicates opaque commands with hashicorp/raft, and applies them to a
// [Machine] over a store. internal/cluster/DESIGN.md explains the design.
//
// [Open] a node, write with [Replica.Propose], and call [Replica.Sync] before a read that
// must be linearizable. Watch [Replica.Done]: a node whose storage fails stops by itself.
// Finally call [Replica.Close], which closes the Machine too. [Restore] and [Recover] work
// on a stopped node.
package replica
