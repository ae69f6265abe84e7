// Package consumers keeps each consumer's checkpoints, state and leases, and
// builds its pages and reports. It is not for use outside logd.
//
// A [Consumer] in a [Catalog] is immutable. To change one, call operations on a
// Clone. If one is refused, drop the clone and the [Env]'s writes, and nothing
// has happened. Otherwise call Settle, and put the clone in a [Writer].
//
// The state is not stored: PAUSED, HALTED and REBUILDING follow from facts about
// the consumer and its partitions, so that ending one cause of a halt uncovers
// the next.
package consumers
