// Package runner is the client's consumer loop.
//
// A [Session] is one instance's dealings with its coordinator: declare, poll, heartbeat,
// fail and leave. The coordinator is the cluster or, for an in-memory view, package
// inmemory. A group's caller drives a session directly. The other consumers use one of
// the two functions below, and all of them read a handler's error with [Classify].
//
// [Run] runs a projection, route or view. It keeps a poll and a heartbeat open, and sorts
// the records into lanes. A lane is a set of leases that can hold the same keys, or all the
// leases of a single owner. It cuts its records into pages and gives them to the [Sink] in
// order. Lanes run in parallel.
//
// Only the coordinator's checkpoints are authoritative. After a failure, a pause or a
// commit whose outcome is unknown, a lane drops the records that it holds, and the next
// poll delivers them again from the checkpoints.
//
// [Work] runs a queue's worker. It keeps one receive open while any handler is idle, and
// receives extra jobs in advance only while jobs finish quickly.
package runner
