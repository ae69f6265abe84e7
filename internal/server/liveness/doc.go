// Package liveness is a leader's memory of when each instance of a consumer was last heard
// from, and of which poll is its latest. It keeps polls and heartbeats out of the Raft log.
//
// A [Table] belongs to one term. The leader makes it from a state that holds every earlier
// term's entries, tells it of each renewal, and proposes the deadlines that [Table.Scan] finds.
//
// # Invariants
//
//  1. Fencing does not depend on the table. Only the replicated state grants and takes leases,
//     and each commit is checked against their epochs.
//  2. The table drops nobody. It finds an instance overdue, and the leader logs a deadline on
//     the elapsed clock, for the time that the instance has left. A tick drops it then. That
//     clock survives elections, and stands still without a leader.
//  3. A renewal is acknowledged only after a majority has confirmed the table's term, or after
//     it was logged. Any later leader therefore begins later, and counts silence from then.
//  4. From the moment that a deadline is found, renewals must be logged, until one has been
//     applied. A deadline names the count of logged renewals that it follows, so the two
//     cancel out in either order.
//  5. Whatever rests on the table names its term, and is refused in an entry of another.
//  6. A new leader logs the deadlines of the instances that it has not heard from within
//     [inheritedSilence]. So elections cannot keep a dead instance alive, unless no leader
//     lasts that long.
//  7. Only an instance's latest poll may release a lease or pass a barrier. Polls of one name
//     are admitted one at a time, each with its command. A new leader does not know the latest
//     sequence number. But records go only to polls within [consumers.SequenceWindow] of the
//     logged one, so it denies this to those, and answers them empty until the instance has
//     counted past them. Polls without a sequence number are taken in the order of arrival.
//  8. A closed connection counts only if it carried the instance's latest keep-alive, and a
//     node that is stopping reports none. It shortens the deadline, which any renewal lifts.
package liveness
