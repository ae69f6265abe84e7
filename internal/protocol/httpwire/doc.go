// Package httpwire is the HTTP form of the table of operations, in both
// directions. It works by reflection on each operation's message types, so a new
// row needs no code here.
//
// A server calls [DecodeRequest], then [WriteReply] or [WriteProblem]. A client
// calls [NewRemote].
//
// Requests are read strictly, so that a typing mistake is refused by name.
// Replies are read leniently, so that a client outlives a server's upgrade.
package httpwire
