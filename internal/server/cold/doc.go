// Package cold moves records between a node and the archive. The leader's [Mover] uploads segments,
// and its [Collector] deletes those that nothing needs. Every node reads them through a [Cache].
//
// A history's objects are in its folder of the archive:
//
//	cold/segment/TOPIC-THROUGH-RANDOM   a segment, which a topic's catalogue names in full
//	cold/retired/INDEX-TIME-RANDOM      segments that no catalogue named at that Raft index and time
//
// Nothing here writes or deletes in another history's folder.
package cold
