package client

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client/internal/unencodable"
	"github.com/logd/logd/internal/protocol/validate"
)

// Typed is a Go type that is stored as JSON, under a record type of its own.
type Typed interface {
	// EventType returns the record type. It is also called on the zero value.
	EventType() string
}

// NewEvent returns a record that holds data as JSON, with data's EventType as its type. It
// encodes as encoding/json does. If that fails, appending the record fails with the
// reason. For bytes, headers, an event time or a tombstone, fill in an api.Draft instead.
func NewEvent(key string, data Typed, tags ...string) api.Draft {
	value, err := json.Marshal(data)
	if err != nil {
		value = unencodable.Value(data, err)
	}
	return api.Draft{Key: key, Type: data.EventType(), Tags: tags, Value: value, JSON: true}
}

// Append appends records to a topic, all or none, and returns the last one's position.
// When it succeeds, a majority of the nodes have synced them to disk. When it fails,
// nothing was written, unless the error is api.ErrOutcomeUnknown.
//
// Concurrent appends share requests, but succeed or fail separately. So many goroutines
// that each append one record come close to the speed of a batch.
//
// With a handler's context, Append joins the handler's transaction, as [Client.Transact]
// does, and returns 0.
func (c *Client) Append(ctx context.Context, topic string, records ...api.Draft) (api.Position, error) {
	var few [2]api.Draft
	records, err := withTopic(few[:0], topic, records)
	if err != nil {
		return 0, err
	}
	result, err := c.Commit(ctx, api.Commit{Records: records})
	return result.Last, err
}

// withTopic appends the records to dst, with their topic filled in.
func withTopic(dst []api.Draft, topic string, records []api.Draft) ([]api.Draft, error) {
	dst = append(dst, records...)
	for i := range dst {
		if named := dst[i].Topic; named != "" && named != topic {
			return nil, validate.Invalid("topic", "a record for %q is being appended to %q; use Commit for several topics", named, topic)
		}
		dst[i].Topic = topic
	}
	return dst, nil
}

// Commit writes records to any topics, all at consecutive positions or none at all. If one
// of its conditions does not hold, the error is api.ErrConflict. It keeps no reference to
// commit.
//
// The client's own retries are safe without an idempotency key. Set one to make it safe to
// call Commit again, from any process, as after api.ErrOutcomeUnknown. Within
// api.IdempotencyWindow, the same key and content return the first result, marked
// Replayed. The same key with other content is api.ErrIdempotencyMismatch.
//
// With a handler's context, the commit may have only records and changes of schedules, which
// join the handler's transaction.
func (c *Client) Commit(ctx context.Context, commit api.Commit) (api.Committed, error) {
	if err := cmp.Or(unencodable.Check(commit.Records), checkEncodedSchedules(commit.Schedules)); err != nil {
		return api.Committed{}, err
	}
	if h := handlingOf(ctx); h != nil {
		return api.Committed{}, h.commit(ctx, c, &commit)
	}
	commit.Records = c.stamped(ctx, commit.Records)
	commit.Schedules = c.stampedSchedules(ctx, &commit)
	return c.conn().Commit(ctx, &commit)
}
