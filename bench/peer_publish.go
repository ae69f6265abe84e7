package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"

	"github.com/logd/logd/api"
)

// These are JetStream's ways to publish many messages. None pays for deduplication.

// asyncWriter sends a request's messages, and then waits for the acknowledgement of each.
func (*peer) asyncWriter(conn *nats.Conn) (writer, error) {
	js, err := jetstream.New(conn)
	return func(ctx context.Context, drafts []api.Draft) (err error) {
		futures := make([]jetstream.PubAckFuture, len(drafts))
		for i, d := range drafts {
			if futures[i], err = js.PublishAsync(subjectPrefix+d.Key, d.Value); err != nil {
				return err
			}
		}
		select {
		case <-js.PublishAsyncComplete():
		case <-ctx.Done():
			return ctx.Err()
		}
		for _, future := range futures {
			select {
			case <-future.Ok():
			case err := <-future.Err():
				return err
			}
		}
		return nil
	}, err
}

// slidingWriter keeps a request's worth of messages in flight, and sends another as
// each is acknowledged. So it returns early, but by no more at the end of a measurement
// than at its start.
func (p *peer) slidingWriter(conn *nats.Conn) (writer, error) {
	js, err := jetstream.New(conn)
	var window [batchRecords]jetstream.PubAckFuture
	await := func(ctx context.Context, future jetstream.PubAckFuture) error {
		if future == nil {
			return nil
		}
		select {
		case <-future.Ok():
			return nil
		case err := <-future.Err():
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	p.flushes = append(p.flushes, func(ctx context.Context) (err error) {
		for _, future := range window {
			err = errors.Join(err, await(ctx, future))
		}
		return err
	})
	return func(ctx context.Context, drafts []api.Draft) (err error) {
		for i := 0; i < len(drafts) && err == nil; i++ {
			if err = await(ctx, window[i]); err == nil {
				window[i], err = js.PublishAsync(subjectPrefix+drafts[i].Key, drafts[i].Value)
			}
		}
		return err
	}, err
}

// atomicWriter numbers a batch in headers. Only its last message asks for a reply.
func (*peer) atomicWriter(conn *nats.Conn) (writer, error) {
	inbox := conn.NewInbox()
	replies, err := conn.SubscribeSync(inbox)
	return func(ctx context.Context, drafts []api.Draft) error {
		sequence := []string{""}
		m := &nats.Msg{Header: nats.Header{"Nats-Batch-Id": {nuid.Next()}, "Nats-Batch-Sequence": sequence}}
		for i, d := range drafts {
			m.Subject, m.Data, sequence[0] = subjectPrefix+d.Key, d.Value, strconv.Itoa(i+1)
			if i == len(drafts)-1 {
				m.Reply, m.Header["Nats-Batch-Commit"] = inbox, []string{"1"}
			}
			if err := conn.PublishMsg(m); err != nil {
				return err
			}
		}
		return awaitCommit(ctx, replies, len(drafts))
	}, err
}

// fastWriter numbers a batch in its reply subjects, which have the form
// inbox.batch.flow.gaps.sequence.operation.$FI. It asks for as few flow-control
// replies as it can, and does not slow down for them.
func (*peer) fastWriter(conn *nats.Conn) (writer, error) {
	const start, add, commit = ".0.$FI", ".1.$FI", ".2.$FI"
	inbox := conn.NewInbox()
	replies, err := conn.SubscribeSync(inbox + ".>")
	return func(ctx context.Context, drafts []api.Draft) error {
		batch := fmt.Sprintf("%s.%s.%d.fail.", inbox, nuid.Next(), len(drafts))
		for i, d := range drafts {
			operation := add
			switch i {
			case len(drafts) - 1:
				operation = commit
			case 0:
				operation = start
			}
			if err := conn.PublishRequest(subjectPrefix+d.Key, batch+strconv.Itoa(i+1)+operation, d.Value); err != nil {
				return err
			}
		}
		return awaitCommit(ctx, replies, len(drafts))
	}, err
}

// awaitCommit passes over flow control, to the acknowledgement of a whole batch.
func awaitCommit(ctx context.Context, replies *nats.Subscription, count int) error {
	for {
		m, err := replies.NextMsgWithContext(ctx)
		if err != nil {
			return err
		}
		var reply struct {
			Type  string
			Count int
			Error *jetstream.APIError
		}
		switch err := json.Unmarshal(m.Data, &reply); {
		case err == nil && reply.Type == "ack":
		case err == nil && reply.Error == nil && reply.Count == count:
			return nil
		default:
			return fmt.Errorf("a batch of %d was answered with %q", count, m.Data)
		}
	}
}
