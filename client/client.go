package client

import (
	"context"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

// Client talks to one cluster, or to a node embedded in this process. Both give the same
// results and errors. It is safe for concurrent use, and a program needs only one.
//
// Every call retries through elections, restarts and lost replies, for up to
// [Config.RetryTimeout]. A retry never writes twice.
type Client rpc.Conn

func (c *Client) conn() *rpc.Conn { return (*rpc.Conn)(c) }

// Close cancels the calls in flight, and makes new ones fail with api.ErrUnavailable. It
// may be called more than once. Let [Run] return first, so that its consumers give up
// their partitions cleanly.
func (c *Client) Close() error {
	c.conn().Close()
	return nil
}

// Cluster describes the cluster as one of its nodes sees it.
func (c *Client) Cluster(ctx context.Context) (api.Cluster, error) {
	return value(wire.GetCluster.Call(ctx, c.conn(), &wire.Empty{}))
}

// DeclareTopic creates a topic, or updates the settings that are set and keeps the others.
// It is safe to call at every start. It needs the admin right, unless the topic already
// exists as declared.
func (c *Client) DeclareTopic(ctx context.Context, name string, settings api.TopicSettings) (api.Topic, error) {
	reply, err := value(wire.PutTopic.Call(ctx, c.conn(), &wire.PutTopicRequest{Topic: name, TopicSettings: settings}))
	return reply.Topic, err
}

// Topic returns a topic's settings and statistics, or api.ErrTopicNotFound.
func (c *Client) Topic(ctx context.Context, name string) (api.Topic, error) {
	return value(wire.GetTopic.Call(ctx, c.conn(), &wire.TopicRequest{Topic: name}))
}

// Topics lists the topics in order of name.
func (c *Client) Topics(ctx context.Context) ([]api.Topic, error) {
	reply, err := value(wire.ListTopics.Call(ctx, c.conn(), &wire.Empty{}))
	return reply.Topics, err
}

// PreviewTopicDeletion counts what [Client.DeleteTopic] would remove.
func (c *Client) PreviewTopicDeletion(ctx context.Context, name string) (api.TopicDeletion, error) {
	return value(wire.PreviewTopicDeletion.Call(ctx, c.conn(), &wire.TopicRequest{Topic: name}))
}

// DeleteTopic deletes a topic, its records and their dead letters. A topic that is later
// created with the same name is a different one, and refuses the old one's cursors.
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
