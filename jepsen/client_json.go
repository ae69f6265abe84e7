package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
)

const (
	jsonType, ndjsonType, eventStreamType = "application/json", "application/x-ndjson", "text/event-stream"
	idempotencyHeader                     = "Idempotency-Key"
)

// jsonClient follows docs/reference/http.md, as a program in another language would.
type jsonClient struct {
	wire.Backend
	url    string
	client *http.Client
}

// open sends a request, which is a GET unless it has a body, and returns a successful reply.
func (d jsonClient) open(ctx context.Context, target string, header http.Header, body []byte) (io.ReadCloser, error) {
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	req, err := singleRequest(ctx, method, d.url+target, header, body)
	if err != nil {
		return nil, err
	}
	resp, err := d.client.Do(req)
	if err != nil {
		return nil, unanswered(body, err)
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	refusal := new(api.Error)
	return nil, cmp.Or(decodeReply(resp.Body, body, refusal), error(refusal))
}

func unanswered(body []byte, cause error) error {
	if body == nil {
		return api.ErrUnavailable.Errorf("%v", cause)
	}
	return api.ErrOutcomeUnknown.Errorf("%v", cause)
}

func decodeReply(reply io.ReadCloser, body []byte, into any) error {
	defer reply.Close()
	text, err := io.ReadAll(reply)
	if err != nil {
		return unanswered(body, err)
	}
	return decodeJSON(text, into)
}

// decodeJSON fails with api.ErrInvalid, which no history may hold.
func decodeJSON(text []byte, into any) error {
	if err := json.Unmarshal(text, into); err != nil {
		return api.ErrInvalid.Errorf("the reply %.200q is not as documented: %v", text, err)
	}
	return nil
}

func (d jsonClient) call(ctx context.Context, target string, header http.Header, body []byte, into any) error {
	reply, err := d.open(ctx, target, header, body)
	if err != nil {
		return err
	}
	return decodeReply(reply, body, into)
}

func encodeJSON(value any) []byte {
	text, _ := json.Marshal(value) // If it fails, logd refuses the empty body.
	return append(text, '\n')
}

// commit uses the topic's own route where that can do, in any of its three forms.
func (d jsonClient) commit(ctx context.Context, id wire.RequestID, commit api.Commit) (done api.Committed, _ error) {
	header := http.Header{"Content-Type": {jsonType}}
	if commit.IdempotencyKey != "" || id != (wire.RequestID{}) {
		header.Set(idempotencyHeader, cmp.Or(commit.IdempotencyKey, hex.EncodeToString(id.ID[:])))
	}
	records := commit.Records
	if len(records) == 0 || len(commit.Conditions)+len(commit.Checkpoints)+len(commit.Acks) > 0 ||
		slices.ContainsFunc(records, func(r api.Draft) bool { return r.Topic != records[0].Topic }) {
		err := d.call(ctx, "/v1/commit", header, encodeJSON(commit), &done)
		return done, err
	}
	var body []byte
	switch {
	case rand.N(2) == 0:
		body = encodeJSON(records)
	case len(records) == 1:
		body = encodeJSON(records[0])
	default:
		header.Set("Content-Type", ndjsonType)
		for _, r := range records {
			body = append(body, encodeJSON(r)...)
		}
	}
	err := d.call(ctx, "/v1/topics/"+records[0].Topic+"/records", header, body, &done)
	return done, err
}

func (d jsonClient) read(ctx context.Context, topics []string, s wire.Selection) (page recordPage, _ error) {
	query := url.Values{"limit": {fmt.Sprint(s.Limit)}}
	for name, value := range map[string]string{"key": s.Key, "cursor": s.Cursor, "consistency": string(s.Consistency)} {
		if value != "" {
			query.Set(name, value)
		}
	}
	if s.After != nil {
		query.Set("after", fmt.Sprint(*s.After))
	}
	path := "/v1/topics/" + topics[0] + "/records?"
	if len(topics) > 1 {
		path, query["topic"] = "/v1/records?", topics
	}
	err := d.call(ctx, path+query.Encode(), nil, nil, &page)
	return page, err
}

func (d jsonClient) latest(ctx context.Context, topic, key string) (rec api.Record, _ error) {
	err := d.call(ctx, "/v1/topics/"+topic+"/latest?key="+url.QueryEscape(key), nil, nil, &rec)
	return rec, err
}

func (d jsonClient) take(ctx context.Context, key api.ConsumerKey, route, instance string, limit int, into any) error {
	target := fmt.Sprintf("/v1/consumers/%s/%s/%s", key.Type, key.Name, route)
	return d.call(ctx, target, nil, encodeJSON(map[string]any{"instance": instance, "limit": limit}), into)
}

func (d jsonClient) poll(ctx context.Context, key api.ConsumerKey, instance string, limit int) (page leasedPage, _ error) {
	err := d.take(ctx, key, "poll", instance, limit, &page)
	return page, err
}

func (d jsonClient) receive(ctx context.Context, key api.ConsumerKey, instance string, limit int) (got []delivery, _ error) {
	var reply struct {
		Deliveries []struct {
			Receipt string     `json:"receipt"`
			Record  api.Record `json:"record"`
		} `json:"deliveries"`
	}
	err := d.take(ctx, key, "receive", instance, limit, &reply)
	for _, d := range reply.Deliveries {
		got = append(got, delivery{entryOf(d.Record), d.Receipt})
	}
	return got, err
}

// stream follows topics in one of the two framings, from a cursor or else from the
// start, until limit records have come. It returns what came before any failure.
func (d jsonClient) stream(ctx context.Context, topics []string, cursor, framing string, limit int) (page recordPage, _ error) {
	query, header := url.Values{"topic": topics, "limit": {fmt.Sprint(limit)}}, http.Header{"Accept": {framing}}
	if cursor != "" && framing == eventStreamType {
		header.Set("Last-Event-ID", cursor)
	} else if cursor != "" {
		query.Set("cursor", cursor)
	}
	reply, err := d.open(ctx, "/v1/follow?"+query.Encode(), header, nil)
	if err != nil {
		return page, err
	}
	defer reply.Close()
	for lines := bufio.NewReader(reply); ; {
		e, err := nextEvent(lines, framing)
		if err != nil {
			return page, err
		}
		var rec api.Record
		switch e.name {
		case "record":
			err = decodeJSON(e.data, &rec)
			page.Records, page.Next = append(page.Records, rec), rec.Position
		case "error":
			refusal := new(api.Error)
			return page, cmp.Or(decodeJSON(e.data, refusal), error(refusal))
		default:
			err = decodeJSON(e.data, &page)
		}
		if page.Cursor = e.cursor; err != nil || e.name == "end" {
			return page, err
		}
	}
}

type event struct {
	name, cursor string
	data         []byte
}

func nextEvent(lines *bufio.Reader, framing string) (e event, _ error) {
	for {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return e, unanswered(nil, err)
		}
		if framing == ndjsonType {
			return eventOfLine(line)
		}
		switch field, value, _ := bytes.Cut(bytes.TrimSpace(line), []byte(": ")); string(field) {
		case "event":
			e.name = string(value)
		case "id":
			e.cursor = string(value)
		case "data":
			e.data = value
		case "":
			if e.data != nil {
				return e, nil
			}
		}
	}
}

func eventOfLine(line []byte) (event, error) {
	var fields map[string]json.RawMessage
	if err := decodeJSON(line, &fields); err != nil {
		return event{}, err
	}
	take := func(name string) string {
		defer delete(fields, name)
		return strings.Trim(string(fields[name]), `"`)
	}
	name, cursor := take("event"), take("cursor")
	return event{name, cursor, encodeJSON(fields)}, nil
}
