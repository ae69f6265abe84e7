// Package httpapi serves logd's HTTP API over a backend. It is not for use
// outside logd: programs get its handler from an embedded node.
//
// Every row of the table of operations becomes a route by itself. Only appends
// and streams have handlers of their own, and these too reach the node through
// the backend's one Call, so a backend that wraps another sees every request.
// The backend checks meanings and limits; this package checks spelling.
//
// The server that mounts the handler must set no WriteTimeout and no
// ReadTimeout, which would cut off long polls and streams. The handler sets its
// own deadlines.
package httpapi
