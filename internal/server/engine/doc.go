// Package engine answers the table of operations on one node. It checks what
// needs no state, proposes commands, waits for reads and long polls, and runs the
// leader's timers. The rules themselves are in fsm and the packages below it.
package engine
