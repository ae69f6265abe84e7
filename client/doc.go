// Package client is logd's Go client, for a cluster over HTTP ([Connect]) and for
// an embedded node (logd.Open) alike.
//
// To write, create a topic and call [Client.Append], or [Client.Transact] when
// what is written depends on what is there. To read, range over [Client.Read],
// [Client.Follow] or [Client.Subscribe]. An [Aggregate] loads a key's state and
// decides on it, and [Upcast] converts old events for every typed reader.
//
// To process records as they come, define consumers with [Project], [Route] and
// [Work], give them handlers made by [On], and pass them to [Run]. [Client.Join]
// is for a loop of your own.
//
// # Errors
//
// A refusal is an *api.Error. Match its code with errors.Is(err, api.ErrConflict).
// Calls retry by themselves when that is safe, and never write twice. A write that
// fails did not happen, unless the error is api.ErrOutcomeUnknown.
package client
