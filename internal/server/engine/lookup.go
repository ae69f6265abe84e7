package engine

import (
	"cmp"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/internal/jsonform"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/log"
)

// readPosition returns the position as of which a topic's latest records are read: until,
// or else the head.
func readPosition(v *fsm.View, t *log.Topic, until *api.Position) (api.Position, error) {
	if until == nil {
		return v.Head, nil
	}
	return *until, check(v.CheckPosition("until", *until), v.CheckAsOf(t, 0, *until))
}

func checkKey(field, key string) *api.Error {
	return cmp.Or(required(field, key != ""), validate.Key(field, key))
}

func (c *call) latest(req *wire.LatestRequest) (*encoded.Record, error) {
	if err := checkKey("key", req.Key); err != nil {
		return nil, err
	}
	found, err := c.lookup(&wire.LookupRequest{Topic: req.Topic, Keys: []string{req.Key}, Offsets: req.Offsets, Until: req.Until, Freshness: req.Freshness})
	if err != nil {
		return nil, err
	}
	for rec := range found.Records.All() {
		return rec, nil
	}
	missing := api.ErrKeyNotFound.Errorf("topic %q has no record for key %q as of position %d", req.Topic, req.Key, found.Head)
	missing.Topic, missing.Key, missing.Head = req.Topic, req.Key, &found.Head
	return nil, missing
}

// lookupKeys returns the keys of a request, in whichever form it has them.
func lookupKeys(req *wire.LookupRequest) ([]string, error) {
	keys := req.Keys
	if len(keys) > 0 && len(req.KeysBase64) > 0 {
		return nil, validate.Invalid("keys_base64", "give keys or keys_base64, not both")
	}
	for _, text := range req.KeysBase64 {
		key, fault := jsonform.DecodeKey(text)
		if fault != nil {
			return nil, validate.Invalid("keys_base64", "%s", fault.Problem)
		}
		keys = append(keys, key)
	}
	for _, key := range keys {
		if err := checkKey("keys", key); err != nil {
			return nil, err
		}
	}
	return keys, check(validate.Count("keys", len(keys), api.MaxPageRecords))
}

func (c *call) lookup(req *wire.LookupRequest) (*wire.LookupReply, error) {
	keys, err := lookupKeys(req)
	if err != nil {
		return nil, err
	}
	return readFromTopic(c, req.Topic, &req.Freshness, func(v *fsm.View, t *log.Topic) (*wire.LookupReply, error) {
		head, err := readPosition(v, t, req.Until)
		if err != nil {
			return nil, err
		}
		var page log.Page
		answered := 0
		for _, key := range keys {
			if rec, ok := v.Latest(t, key, head); ok && !page.Add(v.Reader, log.PageLimit{Records: len(keys)}, &rec) {
				break
			}
			answered++
		}
		if req.Offsets {
			page.Records = v.WithOffsets(&page.Records, t)
		}
		return &wire.LookupReply{Records: page.Records, Answered: answered, Head: head}, nil
	})
}

func (c *call) state(req *wire.StateRequest) (*wire.StateReply, error) {
	err := check(validate.Key("prefix", req.Prefix), validate.Key("after_key", req.AfterKey), validate.Count("limit", req.Limit, api.MaxPageRecords))
	if err != nil {
		return nil, err
	}
	return readFromTopic(c, req.Topic, &req.Freshness, func(v *fsm.View, t *log.Topic) (*wire.StateReply, error) {
		if !t.IsReadModel() {
			return nil, validate.Invalid("topic", "%q has kind events, and only a read model can be listed by key", t.Name)
		}
		head, err := readPosition(v, t, req.Until)
		if err != nil {
			return nil, err
		}
		out := &wire.StateReply{Head: head, Cursor: v.Cursor(v.Timeline, []*log.Topic{t}, head).String()}
		var page log.Page
		for rec := range v.State(t, req.Prefix, req.AfterKey, head) {
			if out.More = !page.Add(v.Reader, log.PageLimit{Records: req.Limit}, rec); out.More {
				break
			}
		}
		if out.Records = page.Records; req.Offsets {
			out.Records = v.WithOffsets(&page.Records, t)
		}
		return out, nil
	})
}
