// Package wire defines the operations that the engine, the HTTP API and the client
// share, and their messages. Call an operation on a [Backend], as in
// wire.Read.Call(ctx, backend, &request).
//
// The comments on the fields of messages, here and in packages api and reads, are also
// the descriptions in the OpenAPI document. After changing one, run go generate ./httpapi.
package wire
