package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/sys/wait"
)

func followers(h *harness) (result, error) {
	// The history is several times what the sockets of the stalled follower buffer.
	count, history := scaled(h.options, 1000, 50), scaled[int64](h.options, 100_000, 1000)
	c, err := startCluster(h, 1, api.TopicSettings{})
	if err != nil {
		return result{}, err
	}
	// With the client closed, none of its connections is in either count.
	if err := errors.Join(c.fill(h.ctx, c.write, history), c.verify(), c.client.Close(), wait.For(h.ctx, 500*time.Millisecond)); err != nil {
		return result{}, err
	}
	before, err := c.goroutines()
	if err != nil {
		return result{}, err
	}
	c.client, err = c.connect()
	if err != nil {
		return result{}, err
	}
	rate, err := c.fanOut(count, scaled(h.options, 100, 10))
	if err = errors.Join(err, c.client.Close()); err != nil {
		return result{}, err
	}
	peak, err := peakResident(c.Nodes[0].PID())
	if err != nil {
		return result{}, err
	}
	after, err := h.awaitAtMost(before, 10*time.Second, c.goroutines)
	return report(
		single("peak resident", "MiB", peak).under(512),
		single("goroutines left afterwards", "", max(after-before, 0)).atMost(0),
		single("delivered", "records/s", rate),
	), err
}

// fanOut opens count streams, appends while all but one are read, and closes them.
// It returns how many records were delivered in a second.
func (c *cluster) fanOut(count, appends int) (float64, error) {
	const size, interval = 10, 50 * time.Millisecond
	ctx, cancel := context.WithCancel(c.h.ctx)
	group, ctx := errgroup.WithContext(ctx)
	defer func() {
		cancel()
		_ = group.Wait() // It has been reported, or is the cancellation.
	}()
	stalled, err := c.get(ctx, "/v1/topics/"+topic+"/follow?start=earliest")
	if err != nil {
		return 0, err
	}
	defer stalled.Close()
	want := records(c.taken.Load(), appends*size)
	for range count - 1 {
		stream, err := c.get(ctx, "/v1/topics/"+topic+"/follow?start=latest")
		if err != nil {
			return 0, errors.Join(err, context.Cause(ctx))
		}
		defer stream.Close()
		group.Go(func() error { return expectEvents(stream, want) })
	}
	start := time.Now()
	group.Go(func() error {
		for i := range appends {
			if err := errors.Join(wait.For(ctx, time.Until(start.Add(time.Duration(i)*interval))), c.write(ctx, c.next(size))); err != nil {
				return err
			}
		}
		return nil
	})
	err = group.Wait()
	return float64((count-1)*len(want)) / time.Since(start).Seconds(), err
}

// expectEvents fails unless the next records among server-sent events are want.
func expectEvents(stream io.Reader, want []api.Draft) error {
	lines, event := bufio.NewScanner(stream), ""
	for len(want) > 0 && lines.Scan() {
		switch field, data, _ := bytes.Cut(lines.Bytes(), []byte(": ")); {
		case string(field) == "event":
			event = string(data)
		case string(field) != "data", event == "caught-up", event == "progress":
		case event == "record" && holds(data, want[0]):
			want = want[1:]
		default:
			return fmt.Errorf("a follower got the %s %s, and expected %s", event, data, want[0].Value)
		}
	}
	if len(want) > 0 {
		return errors.Join(fmt.Errorf("a stream ended %d records early", len(want)), lines.Err())
	}
	return nil
}

// holds spares decoding a million events, which would starve the node of CPU.
func holds(event []byte, d api.Draft) bool {
	return bytes.Contains(event, d.Value) && bytes.Contains(event, []byte(`"key":"`+d.Key+`"`))
}

// get asks the first node, on a connection that closes with the reply.
func (c *cluster) get(ctx context.Context, path string) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.Nodes[0].URL+path, nil)
	if err != nil {
		return nil, err
	}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		defer resp.Body.Close()
		problem, _ := io.ReadAll(resp.Body)
		return nil, fmt.Errorf("GET %s: %s", path, problem)
	}
	return resp.Body, nil
}

func (c *cluster) goroutines() (float64, error) {
	body, err := c.get(c.h.ctx, "/metrics")
	if err != nil {
		return 0, err
	}
	defer body.Close()
	lines := bufio.NewScanner(body)
	for lines.Scan() {
		if count, ok := strings.CutPrefix(lines.Text(), "go_goroutines "); ok {
			return strconv.ParseFloat(count, 64)
		}
	}
	return 0, errors.Join(errors.New("/metrics has no go_goroutines"), lines.Err())
}
