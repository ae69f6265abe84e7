// Package partitions maps keys to partitions, and partitions to the instances
// of a consumer. It is not for use outside logd.
//
// A [Group] is part of the replicated state. Change a clone of it with Join,
// Drop, Release and the like, then call Balance, which alone grants leases.
package partitions
