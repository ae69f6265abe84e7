// Package consumers keeps each consumer's checkpoints, instances and leases, and builds
// its pages and reports. It is not for use outside logd.
//
// A [Consumer] reads topics, its [Source]s. For each of their partitions it has a [Slot],
// which holds the checkpoint, and a lease, which an [Instance] owns. An instance polls for
// a [Page] and commits under its leases. A queue has no owners: see package queue.
// The files named projection_* hold what only projections need.
//
// A consumer in a [Catalog] is immutable. To change one, call operations on a Clone. If
// one is refused, drop the clone and the [Env]'s writes, and nothing has changed.
// Otherwise call [Consumer.Reconcile], and put the clone in a [Writer].
//
// The state (paused, halted, rebuilding) is not stored. It is derived from the consumer
// and its slots, so that ending one cause of a halt reveals the next.
package consumers
