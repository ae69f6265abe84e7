package encoded

import (
	"encoding/binary"
	"errors"

	"github.com/logd/logd/api"
)

// EncodeDraft encodes a draft for a reply: its topic, its partition or -1, and its body.
func EncodeDraft(d *api.Draft) []byte {
	partition := -1
	if d.Partition != nil {
		partition = *d.Partition
	}
	return append(appendBodyHead(binary.AppendVarint(AppendBytes(nil, d.Topic), int64(partition)), d), d.Value...)
}

// DecodeDraft reads what [EncodeDraft] wrote. The value aliases data.
func DecodeDraft(data []byte) (api.Draft, error) {
	d := Decoder{Rest: data}
	draft := ParsedDraft{Topic: string(d.Bytes()), Partition: int(d.Int())}
	if draft.Body = d.Rest; !draft.Body.Parse(new(Fields)) {
		return api.Draft{}, errors.New("a draft is malformed")
	}
	return draft.Decode(), nil
}

// Decode returns the draft. Its value aliases the body.
func (d *ParsedDraft) Decode() api.Draft {
	r := (&Record{Body: d.Body}).Decode()
	out := api.Draft{
		Topic: d.Topic, Key: r.Key, Type: r.Type, Tags: r.Tags, Headers: r.Headers, HeaderList: r.HeaderList,
		EventTime: r.EventTime, Value: r.Value, JSON: r.JSON, Tombstone: r.Tombstone,
	}
	if d.Partition >= 0 {
		out.Partition = new(d.Partition)
	}
	return out
}
