// Package cold moves records between a node and the archive. The leader's [Mover] uploads segments,
// and its [Collector] deletes those that nothing needs. Every node reads them through a [Cache].
// DESIGN.md gives the reasons.
package cold
