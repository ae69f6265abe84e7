// Package partitions maps keys to partitions, and partitions to their owners. It is
// not for use outside logd.
//
// [Of] gives a key's partition. A [Layout] groups the partitions that must have one
// owner. Call [Layout.Balance] whenever the members change or a [Lease] is released:
// nothing else grants a lease.
package partitions
