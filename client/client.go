package client

import (
	"github.com/logd/logd/internal/link"
)

// Client talks to one cluster, or to a node embedded in this process. It is safe
// for concurrent use, and a program needs only one.
type Client link.Conn

func (c *Client) conn() *link.Conn { return (*link.Conn)(c) }

// Close ends the calls in flight and refuses new ones. Let [Run] return first, so
// that consumers hand over cleanly.
func (c *Client) Close() error {
	c.conn().Close()
	return nil
}
