package httpapi

import (
	"cmp"

	"github.com/logd/logd/api"
	"github.com/logd/logd/httpapi/internal/httpops"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

const lastEventHeader = "Last-Event-ID"

func serveFollow(x *exchange) error {
	var in httpops.FollowRequest
	if err := x.decode(&in, x.body); err != nil {
		return err
	}
	return x.follow(in.Topic, wire.ReadAllRequest{Selection: x.resume(&in.StreamRange)}, &in.StreamOptions)
}

func serveFollowAll(x *exchange) error {
	var in httpops.FollowAllRequest
	if err := x.decode(&in, x.body); err != nil {
		return err
	}
	return x.follow("", wire.ReadAllRequest{Topics: in.Topics, Selection: x.resume(&in.StreamRange)}, &in.StreamOptions)
}

// serveSubscribe ignores Last-Event-ID: a subscriber gets only what is appended
// while it is connected.
func serveSubscribe(x *exchange) error {
	var in httpops.SubscribeRequest
	if err := x.decode(&in, x.body); err != nil {
		return err
	}
	return x.follow(in.Topic, wire.ReadAllRequest{Selection: wire.Selection{Start: api.StartLatest, Live: true}}, &in.StreamOptions)
}

// resume prefers Last-Event-ID to the start in the URL, which a browser repeats unchanged when it
// reconnects.
func (x *exchange) resume(in *httpops.StreamRange) wire.Selection {
	s := wire.Selection{Cursor: x.r.Header.Get(lastEventHeader), Until: in.Until, UntilTime: in.UntilTime}
	if s.Cursor == "" {
		s.After, s.From, s.Since, s.Start, s.Cursor = in.After, in.From, in.Since, in.Start, in.Cursor
	}
	s.MinPosition = in.MinPosition
	return s
}

// follow reads the next page only after it has written the previous one, so a slow reader holds
// one small page and nothing else.
func (x *exchange) follow(topic string, req wire.ReadAllRequest, opt *httpops.StreamOptions) error {
	idle := max(cmp.Or(opt.Wait, defaultStreamIdle), minStreamIdle)
	if err := validate.Wait(idle); err != nil {
		return err
	}
	if !x.streams.tryAcquire(1) {
		return api.ErrOverloaded.Errorf("this node has its limit of %d open streams; try another node, or again later", maxStreams)
	}
	defer x.streams.release(1)

	req.Key, req.Partitions, req.Types, req.Tags, req.Consistency = opt.Key, opt.Partitions, opt.Types, opt.Tags, opt.Consistency
	req.Offsets = opt.Offsets
	req.Limit, req.MaxBytes = min(cmp.Or(opt.Limit, streamPageRecords), streamPageRecords), streamPageBytes
	s := stream{exchange: x, ndjson: negotiate(x.r, sseType, ndjsonType, "application/ndjson") != sseType, limit: opt.Limit, idle: idle}
	for page, err := range wire.Follow(x.r.Context(), x.backend, topic, req, idle) {
		if err == nil {
			err = s.page(page)
		}
		if err != nil {
			if !s.started() {
				return err
			}
			s.fail(x.refusal(err))
		}
		if !s.flush() || s.ended {
			break
		}
	}
	return nil
}
