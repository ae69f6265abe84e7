// Package runner runs one instance of a projection or route, whatever its sink.
//
// [Run] keeps a poll and a heartbeat open, and sorts records into lanes: one for
// the leases that can hold the same keys, or for all of a single owner's. A lane cuts
// its records into pages and gives them to the [Sink], one at a time unless they share
// no partition and no key. Lanes run in parallel.
//
// The checkpoints in the cluster are the only truth. Whenever a lane is in doubt,
// after a failure, a pause or a commit whose outcome is unknown, it forgets the
// records that it holds, and the next poll delivers them again from there.
//
// [Work] runs a queue's worker. It has one receive in flight, whenever a handler is
// idle, and asks for more than the idle ones can start only while jobs end quickly.
package runner
