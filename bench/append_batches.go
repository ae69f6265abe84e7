package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/logd/logd/api"
)

// appendRate warms up, and then returns the records a second that writers get
// acknowledged, in requests of size. Verify then checks them.
func appendRate(h *harness, s *source, writers []writer, size int, verify func() error) (float64, error) {
	if _, err := s.rate(h.ctx, writers, size, h.runLength()/5); err != nil {
		return 0, err
	}
	rate, err := s.rate(h.ctx, writers, size, h.runLength())
	if err != nil {
		return 0, err
	}
	return rate, verify()
}

func startThree(h *harness) (*cluster, error) { return startCluster(h, 3, api.TopicSettings{}) }

func startStream(h *harness, synced bool) (*peer, error) {
	return startPeer(h, synced, jetstream.LimitsPolicy)
}

// appends has each of some goroutines append size records a call, through one client.
func appends(start func(*harness) (*cluster, error), goroutines, size int) trial {
	return func(h *harness) (float64, error) {
		c, err := start(h)
		if err != nil {
			return 0, err
		}
		return appendRate(h, &c.source, slices.Repeat([]writer{c.write}, goroutines), size, c.verify)
	}
}

// batchModes are the peer's ways to take the load of append-batch, each over one
// shared connection and over one for each writer.
func batchModes(start func(h *harness, synced, atomic bool) (*peer, error)) (modes []peerMode) {
	for _, way := range []struct {
		name      string
		newWriter func(*peer, *nats.Conn) (writer, error)
	}{
		{"fast batch", (*peer).fastWriter}, {"atomic batch", (*peer).atomicWriter},
		{"async", (*peer).asyncWriter}, {"sliding window", (*peer).slidingWriter},
	} {
		for _, connections := range []int{batchWriters, 1} {
			modes = append(modes, peerMode{fmt.Sprintf("%s, connections: %d", way.name, connections), func(h *harness, synced bool) (float64, error) {
				p, err := start(h, synced, way.name == "atomic batch")
				if err != nil {
					return 0, err
				}
				writers, err := p.writers(batchWriters, connections, way.newWriter)
				if err != nil {
					return 0, err
				}
				return appendRate(h, &p.source, writers, batchRecords, p.verify)
			}})
		}
	}
	return modes
}

func appendBatch(h *harness) (result, error) {
	return comparison{
		unit: "records/s", target: 3.5, unsyncedTarget: 1.5,
		logd:  appends(startThree, batchWriters, batchRecords),
		modes: batchModes(func(h *harness, synced, _ bool) (*peer, error) { return startStream(h, synced) }),
	}.run(h)
}

func appendJSON(h *harness) (result, error) {
	overHTTP := func(h *harness) (float64, error) {
		c, err := startThree(h)
		if err != nil {
			return 0, err
		}
		leader, err := c.Leader()
		if err != nil {
			return 0, err
		}
		writers := make([]writer, batchWriters)
		for i := range writers {
			writers[i] = ndjsonWriter(h, leader.URL+"/v1/topics/"+topic+"/records")
		}
		return appendRate(h, &c.source, writers, batchRecords, c.verify)
	}
	rates, err := alternate(h, "records/s", []contender{
		{name: "NDJSON over plain HTTP", trial: overHTTP},
		{name: "the Go client", trial: appends(startThree, batchWriters, batchRecords)},
	})
	if err != nil {
		return result{}, err
	}
	ratio := ratioOf("NDJSON over the Go client", rates[0], rates[1]).atLeast(0.6)
	return report(rates[0], rates[1], ratio).withPeer(rates[1], ratio), nil
}

// ndjsonWriter posts over one connection, which it keeps open. Keys need no escaping.
func ndjsonWriter(h *harness, url string) writer {
	transport := new(http.Transport)
	h.cleanup(transport.CloseIdleConnections)
	return func(ctx context.Context, drafts []api.Draft) error {
		body := make([]byte, 0, len(drafts)*(valueBytes+64))
		for _, d := range drafts {
			body = append(append(body, `{"key":"`...), d.Key...)
			body = append(append(append(body, `","value":`...), d.Value...), "}\n"...)
		}
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
		if err != nil {
			return err
		}
		request.Header.Set("Content-Type", "application/x-ndjson")
		response, err := transport.RoundTrip(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		reply, err := io.ReadAll(response.Body)
		if err == nil && response.StatusCode >= http.StatusMultipleChoices {
			err = fmt.Errorf("an append was answered with %s: %s", response.Status, reply)
		}
		return err
	}
}
