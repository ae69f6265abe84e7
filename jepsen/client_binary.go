package main

import (
	"context"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
)

// A nodeClient makes single attempts on one node, in JSON or in the binary encoding.
// Operations that it has no method for always use the binary one.
type nodeClient interface {
	wire.Backend
	// commit is safe to deliver twice, unless id is zero and there is no idempotency key.
	commit(ctx context.Context, id wire.RequestID, commit api.Commit) (api.Committed, error)
	read(ctx context.Context, topics []string, s wire.Selection) (recordPage, error)
	latest(ctx context.Context, topic, key string) (api.Record, error)
	poll(ctx context.Context, key api.ConsumerKey, instance string, limit int) (leasedPage, error)
	receive(ctx context.Context, key api.ConsumerKey, instance string, limit int) ([]delivery, error)
}

type recordPage struct {
	Records []api.Record `json:"records"`
	Next    api.Position `json:"next"`
	Head    api.Position `json:"head"`
	Cursor  string       `json:"cursor"`
}

type leasedPage struct {
	Records []api.Record `json:"records"`
	Leases  []api.Lease  `json:"leases"`
}

// binaryClient uses the encoding of the Go client.
type binaryClient struct{ wire.Backend }

func (d binaryClient) commit(ctx context.Context, id wire.RequestID, commit api.Commit) (api.Committed, error) {
	var batch encoded.Batch
	batch.Add(&commit)
	out, err := d.Call(ctx, wire.Request{Op: wire.Commit.Op, In: &batch, ID: id})
	if err != nil {
		return api.Committed{}, err
	}
	result := out.(*encoded.Outcomes).Outcomes[0]
	if result.Error != nil {
		return api.Committed{}, result.Error
	}
	return result.Committed, nil
}

func (d binaryClient) read(ctx context.Context, topics []string, s wire.Selection) (_ recordPage, err error) {
	var page *wire.Page
	if len(topics) == 1 {
		page, err = wire.Read.Call(ctx, d, &wire.ReadRequest{Topic: topics[0], Selection: s})
	} else {
		page, err = wire.ReadAll.Call(ctx, d, &wire.ReadAllRequest{Topics: topics, Selection: s})
	}
	if err != nil {
		return recordPage{}, err
	}
	return recordPage{Records: page.Records.Decode(), Next: page.Next, Head: page.Head, Cursor: page.Cursor}, nil
}

func (d binaryClient) latest(ctx context.Context, topic, key string) (api.Record, error) {
	rec, err := wire.Latest.Call(ctx, d, &wire.LatestRequest{Topic: topic, Key: key})
	if err != nil {
		return api.Record{}, err
	}
	return rec.Decode(), nil
}

func (d binaryClient) poll(ctx context.Context, key api.ConsumerKey, instance string, limit int) (leasedPage, error) {
	reply, err := wire.Poll.Call(ctx, d, &wire.PollRequest{ConsumerKey: key, Instance: instance, Limit: limit})
	if err != nil {
		return leasedPage{}, err
	}
	return leasedPage{Records: reply.Records.Decode(), Leases: reply.Leases}, nil
}

func (d binaryClient) receive(ctx context.Context, key api.ConsumerKey, instance string, limit int) (got []delivery, _ error) {
	reply, err := wire.Receive.Call(ctx, d, &wire.ReceiveRequest{ConsumerKey: key, Instance: instance, Limit: limit})
	if err != nil {
		return nil, err
	}
	for _, d := range reply.Deliveries {
		got = append(got, delivery{entryOf(d.Record.Decode()), d.Receipt})
	}
	return got, nil
}
