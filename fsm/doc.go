// Package fsm is logd's replicated state machine. It is not for use outside logd.
//
// The state is a pure function of the entries applied. Applying a command never reads a
// clock, draws a random number, or depends on the order of a map or on how entries were
// grouped into batches. Only readers see this node's clock, as [View.Age]. Every refusal
// comes before the first write. A released command never changes its meaning, because old
// entries are replayed: add a new command instead.
//
// Make a [Machine], Load a store into it, and Apply entries from one goroutine. Any
// goroutine may Read the latest state, and Watch for it to change. A [Command] encodes an
// argument from package command for proposing, and decodes the result.
//
// This package coordinates the changes that span log, consumers and compaction. DESIGN.md
// describes the design.
package fsm
