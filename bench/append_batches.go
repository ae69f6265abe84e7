package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/logd/logd/api"
)

// window is how long a load runs to warm up, and then to be measured.
type window struct{ warmUp, measured time.Duration }

var (
	longWindow  = window{time.Second, 4 * time.Second}
	shortWindow = window{500 * time.Millisecond, 2 * time.Second}
	quickWindow = window{0, 200 * time.Millisecond}
)

// rate returns the records a second that writers get acknowledged, in requests of
// size, and then has verify check them.
func (w window) rate(h *harness, s *source, writers []writer, size int, verify func() error) (float64, error) {
	w = scaled(h.options, w, quickWindow)
	if _, err := s.rate(h.ctx, writers, size, w.warmUp); err != nil {
		return 0, err
	}
	rate, err := s.rate(h.ctx, writers, size, w.measured)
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
func (w window) appends(start func(*harness) (*cluster, error), goroutines, size int) trial {
	return func(h *harness) (float64, error) {
		c, err := start(h)
		if err != nil {
			return 0, err
		}
		return w.rate(h, &c.source, slices.Repeat([]writer{c.write}, goroutines), size, c.verify)
	}
}

// batchModes are the peer's ways to take the load of append-batch.
func (w window) batchModes(start func(*harness, bool) (*peer, error)) []peerMode {
	mode := func(name string, newWriter func(*nats.Conn) (writer, error)) peerMode {
		return peerMode{name, func(h *harness, synced bool) (float64, error) {
			p, err := start(h, synced)
			if err != nil {
				return 0, err
			}
			writers, err := p.writers(batchWriters, newWriter)
			if err != nil {
				return 0, err
			}
			return w.rate(h, &p.source, writers, batchRecords, p.verify)
		}}
	}
	return []peerMode{mode("async", asyncWriter), mode("atomic batch", atomicWriter), mode("fast batch", fastWriter)}
}

func appendBatch(h *harness) (result, error) {
	return comparison{
		unit: "records/s", target: 2.5, unsyncedTarget: 1.5,
		logd: longWindow.appends(startThree, batchWriters, batchRecords), modes: longWindow.batchModes(startStream),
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
		return shortWindow.rate(h, &c.source, writers, batchRecords, c.verify)
	}
	rates, err := alternate(h, "records/s", []contender{
		{name: "NDJSON over plain HTTP", trial: overHTTP},
		{name: "the Go client", trial: shortWindow.appends(startThree, batchWriters, batchRecords)},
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
