package client

import (
	"context"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

// Client talks to one cluster, or to a node embedded in this process. It is safe
// for concurrent use, and a program needs only one.
type Client rpc.Conn

func (c *Client) conn() *rpc.Conn { return (*rpc.Conn)(c) }

// Close ends the calls in flight and refuses new ones. Let [Run] return first, so
// that consumers hand over cleanly.
func (c *Client) Close() error {
	c.conn().Close()
	return nil
}

// Cluster describes the cluster as one of its nodes sees it.
func (c *Client) Cluster(ctx context.Context) (api.Cluster, error) {
	return value(wire.GetCluster.Call(ctx, c.conn(), &wire.Empty{}))
}

// DeclareTopic creates a topic, or updates the settings that are given. That needs
// the admin right, unless the topic exists as declared.
func (c *Client) DeclareTopic(ctx context.Context, name string, settings api.TopicSettings) (api.Topic, error) {
	reply, err := value(wire.PutTopic.Call(ctx, c.conn(), &wire.PutTopicRequest{Topic: name, TopicSettings: settings}))
	return reply.Topic, err
}

// Topic returns a topic's settings and figures.
func (c *Client) Topic(ctx context.Context, name string) (api.Topic, error) {
	return value(wire.GetTopic.Call(ctx, c.conn(), &wire.TopicRequest{Topic: name}))
}

// Topics lists the topics by name.
func (c *Client) Topics(ctx context.Context) ([]api.Topic, error) {
	reply, err := value(wire.ListTopics.Call(ctx, c.conn(), &wire.Empty{}))
	return reply.Topics, err
}

// PreviewTopicDeletion counts what [Client.DeleteTopic] would remove.
func (c *Client) PreviewTopicDeletion(ctx context.Context, name string) (api.TopicDeletion, error) {
	return value(wire.PreviewTopicDeletion.Call(ctx, c.conn(), &wire.TopicRequest{Topic: name}))
}

// DeleteTopic deletes a topic and its records, with their dead letters.
func (c *Client) DeleteTopic(ctx context.Context, name string) error {
	_, err := wire.DeleteTopic.Call(ctx, c.conn(), &wire.DeleteTopicRequest{Topic: name})
	return err
}

// CompactTopic runs a topic's compaction and retention now, and returns when they
// are done.
func (c *Client) CompactTopic(ctx context.Context, name string) (api.Topic, error) {
	return value(wire.CompactTopic.Call(ctx, c.conn(), &wire.TopicRequest{Topic: name}))
}

// value returns what a reply points to, or a zero value with the error.
func value[T any](reply *T, err error) (T, error) {
	if err != nil {
		var zero T
		return zero, err
	}
	return *reply, nil
}
