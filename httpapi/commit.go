package httpapi

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/logd/logd/api"
	"github.com/logd/logd/httpapi/internal/httpops"
	"github.com/logd/logd/internal/jsonform"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/httpwire"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

const idempotencyHeader = "Idempotency-Key"

// serveCommit takes one commit as JSON, or a batch of them in the binary encoding.
func serveCommit(x *exchange) error {
	if mediaType(x.r.Header.Get("Content-Type")) != httpwire.BinaryType {
		var in httpops.Commit
		if err := x.decode(&in, x.body); err != nil {
			return err
		}
		if err := cmp.Or(wire.RequireRecords(in.Schedules...), encoded.CheckSchedules(&in.Commit)); err != nil {
			return err
		}
		return x.commit(&in.Commit, wire.Request{Offsets: in.Offsets})
	}
	if err := x.decode(&wire.Empty{}, nil); err != nil {
		return err
	}
	if len(x.r.Header[idempotencyHeader]) > 0 {
		return validate.Invalid(idempotencyHeader, "in the binary encoding each commit carries its own key")
	}
	out, err := x.call(wire.Request{Op: wire.Commit.Op, In: &encoded.Batch{Data: x.body}})
	if err != nil {
		return err
	}
	return x.reply(out)
}

// serveAppend takes records for one topic, and makes one commit of them.
func serveAppend(x *exchange) error {
	var to httpops.AppendRequest
	if err := x.decode(&to, nil); err != nil {
		return err
	}
	if err := validate.Name("topic", to.Topic); err != nil {
		return err
	}
	records, events, err := x.readRecords()
	if err != nil {
		return err
	}
	if len(records) == 0 {
		return validate.Invalid("records", `there are none; send one like {"value": 1}, a list of them, or one on each line`)
	}
	for i := range records {
		if named := records[i].Topic; named != "" && named != to.Topic {
			fault := jsonform.Errorf("%.200q is not the topic in the URL; use POST %s to write to several", named, wire.Commit.Path)
			return httpwire.Refusal(fault.In("topic").At(i).In("records"))
		}
		records[i].Topic = to.Topic
	}
	return x.commit(&api.Commit{Records: records}, wire.Request{Events: events, Offsets: to.Offsets})
}

// readRecords also reports whether they are CloudEvents.
func (x *exchange) readRecords() (records []api.Draft, events bool, err error) {
	switch media := mediaType(x.r.Header.Get("Content-Type")); {
	case media == cloudEventType || media == cloudEventBatchType:
		records, err = readDrafts(x.body, readStructuredEvent)
		return records, true, err
	case hasEventHeaders(x.r.Header):
		d, fault := readBinaryEvent(x.r.Header, x.body)
		if fault != nil {
			return nil, true, httpwire.Refusal(fault)
		}
		return []api.Draft{d}, true, nil
	}
	records, err = readDrafts(x.body, func(r *jsonform.Reader, d *api.Draft) *jsonform.Error { return (*jsonform.Draft)(d).Read(r) })
	return records, false, err
}

// readDrafts reads one list of objects, or any number of objects in a row.
// Their values alias body.
func readDrafts(body []byte, read func(*jsonform.Reader, *api.Draft) *jsonform.Error) ([]api.Draft, error) {
	r := jsonform.NewReader(body)
	drafts := make([]api.Draft, 0, min(bytes.Count(body, []byte("\n"))+1, len(body)/len(`{"value":1}`), api.MaxCommitRecords))
	next := func(i int) *jsonform.Error {
		if i == api.MaxCommitRecords {
			return jsonform.TooMany(i)
		}
		drafts = append(drafts, api.Draft{})
		return read(r, &drafts[len(drafts)-1])
	}
	var fault *jsonform.Error
	if r.Peek() == '[' {
		if fault = r.List(next); fault == nil {
			fault = r.End()
		}
	} else {
		for i := 0; fault == nil && r.More(); i++ {
			if fault = next(i); fault != nil {
				fault = fault.At(i)
			}
		}
	}
	if fault != nil {
		if line := r.Line(); line > 1 && !fault.HasLine {
			fault.Problem += fmt.Sprintf(" (line %d)", line)
		}
		return nil, httpwire.Refusal(fault.In("records"))
	}
	return drafts, nil
}

// servePutSchedule takes the headers that a commit takes.
func servePutSchedule(x *exchange) error {
	var in wire.PutScheduleRequest
	if err := x.decode(&in, x.body); err != nil {
		return err
	}
	key, err := x.idempotencyKey()
	if err != nil {
		return err
	}
	out, err := x.call(wire.Request{Op: x.op, In: &in, IdempotencyKey: key, Origin: x.origin()})
	if err != nil {
		return err
	}
	return x.reply(out)
}

// idempotencyKey returns the request's key, or "" if it has none.
func (x *exchange) idempotencyKey() (string, error) {
	switch keys := x.r.Header[idempotencyHeader]; {
	case len(keys) == 0:
		return "", nil
	case len(keys) > 1:
		return "", httpwire.Refusal(jsonform.Repeated().In(idempotencyHeader))
	case keys[0] == "":
		return "", validate.Invalid(idempotencyHeader, "it is empty; give a key, or leave the header out")
	default:
		return keys[0], nil
	}
}

// commit sends c with the options that req has.
func (x *exchange) commit(c *api.Commit, req wire.Request) (err error) {
	if c.IdempotencyKey, err = x.idempotencyKey(); err != nil {
		return err
	}
	var batch encoded.Batch
	batch.Add(c)
	req.Op, req.In, req.Origin = wire.Commit.Op, &batch, x.origin()
	out, err := x.call(req)
	if err != nil {
		return err
	}
	outcome := &out.(*encoded.Outcomes).Outcomes[0]
	if outcome.Error != nil {
		return outcome.Error
	}
	return x.reply(&httpops.Committed{Committed: outcome.Committed, Offsets: outcome.Offsets})
}
