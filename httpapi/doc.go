// Package httpapi serves logd's HTTP API over a backend. It is not for use
// outside logd: programs get its handler from an embedded node.
//
// Every operation in package wire becomes a route automatically. Only appends and
// streams have handlers of their own. They too reach the node through the backend's
// Call, so a backend that wraps another sees every request. This package checks
// syntax, and the backend checks meaning and limits.
//
// The server that mounts the handler must set no WriteTimeout and no
// ReadTimeout, which would cut off long polls and streams. The handler sets its
// own deadlines.
package httpapi
