// Package fsm is logd's replicated state machine. It is not for use outside logd.
//
// The state is a pure function of the entries applied. Nothing here reads a
// clock, draws a random number or depends on the order of a map, or on how entries
// were grouped into batches. Every refusal comes before the first write. A
// released command never changes its meaning, since old entries are replayed: add
// a new one.
//
// Make a [Machine], Load a store into it, and Apply entries from one goroutine.
// Any goroutine may Read the latest state, and Watch for it to change. A [Command]
// encodes what is to be proposed, and decodes its result.
//
// This is the only package that coordinates changes across the others.
package fsm
