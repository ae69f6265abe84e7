// Package httpwire encodes the operations of package wire for HTTP, in both
// directions. It works from each operation's message types, so a new operation needs
// no code here.
//
// A server calls [DecodeRequest], and answers with [Marshal], [EncodeFrame] or
// [AppendProblem]. A client calls [NewRemote].
//
// Requests are read strictly, so that a misspelled field is refused by name. Replies
// are read leniently, so that a client keeps working after its server is upgraded.
package httpwire
