// Package engine runs one node, and answers the operations of package wire on it.
//
// It validates requests, converts them to commands and proposes those, holds long polls
// open, and runs the node's background work. The rules themselves are in fsm and the
// packages below it.
//
// [Open] starts a node, [Engine.Call] and [Engine.Download] answer requests, and
// [Engine.Close] stops it. Each operation's handler is listed in call.go. Handlers read
// through the helpers of view.go, and write through those of write.go.
package engine
