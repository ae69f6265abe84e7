package main

import (
	"context"
	"log/slog"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit/proctest"
)

// topic is the name of the one topic, or stream, that a workload writes.
const topic = "orders"

// cluster is logd with default settings, and what has been written to its topic.
type cluster struct {
	*proctest.Cluster
	source
	h      *harness
	client *client.Client
}

func startCluster(h *harness, nodes int, settings api.TopicSettings, serveArgs ...string) (*cluster, error) {
	return startProcesses(h, proctest.Config{Nodes: nodes, Args: serveArgs}, settings)
}

func startProcesses(h *harness, cfg proctest.Config, settings api.TopicSettings) (*cluster, error) {
	processes, err := proctest.New(h.dir, cfg)
	if err != nil {
		return nil, err
	}
	h.cleanup(processes.Close)
	c := &cluster{Cluster: processes, h: h}
	if c.client, err = c.connect(); err != nil {
		return nil, err
	}
	_, err = c.client.DeclareTopic(h.ctx, topic, settings)
	return c, err
}

func (c *cluster) connect() (*client.Client, error) {
	conn, err := client.Connect(client.Config{Addrs: c.Addrs(), Logger: slog.New(slog.DiscardHandler)})
	if err == nil {
		c.h.cleanup(func() { _ = conn.Close() })
	}
	return conn, err
}

func (c *cluster) write(ctx context.Context, drafts []api.Draft) error {
	_, err := c.client.Append(ctx, topic, drafts...)
	return err
}

// restartStopped starts the nodes that are down, and returns when all serve.
func (c *cluster) restartStopped() error {
	if err := c.StartAll(); err != nil {
		return err
	}
	return c.WaitReady()
}

// readBack fails unless the topic holds count records, each as it was written,
// and none twice.
func (c *cluster) readBack(count int64) error {
	t := newVerifier(c.taken.Load())
	for record, err := range c.client.Read(c.h.ctx, client.Query{Topic: topic}) {
		if err == nil {
			err = t.add(record.Key, record.Value)
		}
		if err != nil {
			return err
		}
	}
	return t.expect(count)
}

// verify fails unless the topic holds exactly what was written.
func (c *cluster) verify() error { return c.readBack(c.taken.Load()) }
