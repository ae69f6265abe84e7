package httpwire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/jsonform"
	"github.com/logd/logd/internal/protocol/encoded"
)

// A frame is a reply in [BinaryType]. It is this byte, followed by length-prefixed
// parts. The first part is the reply as JSON, with a number in place of each record or
// list of records. The number is an index into the remaining parts, each of which is an
// encoded.Records, or a draft. The reply to a batch has no parts: its encoded outcomes follow the byte.
const frameVersion = 1

// maxFrameParts is well above the records of a page, each of which may be a part.
const maxFrameParts = 1 << 16

// EncodeFrame returns a reply in [BinaryType]. The frame comes in pieces to be sent in
// order, so that its records are not copied.
func EncodeFrame(out any) ([][]byte, error) {
	if outcomes, ok := out.(*encoded.Outcomes); ok {
		frame, err := encoded.AppendOutcomes([]byte{frameVersion}, outcomes)
		return [][]byte{frame}, err
	}
	outline, placeholders, err := marshalOutline(out, false)
	pieces := [][]byte{binary.AppendUvarint([]byte{frameVersion}, uint64(len(outline))), outline}
	for len(placeholders) > 0 {
		if list, ok := placeholders[0].value.(*encoded.Records); ok {
			pieces, placeholders = append(pieces, binary.AppendUvarint(nil, uint64(len(list.Bytes()))), list.Bytes()), placeholders[1:]
			continue
		}
		if draft, ok := placeholders[0].value.(*api.Draft); ok {
			pieces, placeholders = append(pieces, encoded.AppendBytes(nil, encoded.EncodeDraft(draft))), placeholders[1:]
			continue
		}
		var piece []byte
		piece, placeholders = joinSingleRecords(placeholders)
		pieces = append(pieces, piece)
	}
	return pieces, err
}

// joinSingleRecords returns the parts for the single records that placeholders begins with, as one
// piece, and the other placeholders. A receive's reply has thousands.
func joinSingleRecords(placeholders []placeholder) (piece []byte, rest []placeholder) {
	const headerBytes = 32 // more than a record's numbers usually take
	size, n := 0, 0
	for ; n < len(placeholders); n++ {
		r, single := placeholders[n].value.(*encoded.Record)
		if !single {
			break
		}
		size += headerBytes + len(r.Topic) + len(r.Body)
	}
	piece = make([]byte, 0, size)
	var list encoded.Records
	for _, p := range placeholders[:n] {
		list.Reset()
		list.Append(p.value.(*encoded.Record))
		piece = encoded.AppendBytes(piece, list.Bytes())
	}
	return piece, placeholders[n:]
}

// decodeFrame fills out, whose records then alias the frame.
func decodeFrame(frame []byte, out any) error {
	if len(frame) == 0 || frame[0] != frameVersion {
		return errors.New("it is in an unknown version of the binary encoding")
	}
	if outcomes, ok := out.(*encoded.Outcomes); ok {
		parsed, err := encoded.ParseOutcomes(frame[1:])
		if err == nil {
			*outcomes = *parsed
		}
		return err
	}
	in := encoded.Decoder{Rest: frame[1:]}
	outline := in.Bytes()
	var parts [][]byte
	for len(in.Rest) > 0 && len(parts) <= maxFrameParts {
		parts = append(parts, in.Bytes())
	}
	if !in.Done() || jsontext.Value(outline).Kind() == 'n' { // The library would read null as an empty reply.
		return errors.New("it is cut short or malformed")
	}
	d := frameDecoders.Get().(*frameDecoder)
	d.parts = parts
	err := json.Unmarshal(outline, out, d.options)
	d.parts = nil
	frameDecoders.Put(d)
	return err
}

// frameDecoder is pooled because the library caches its look-ups in the options.
type frameDecoder struct {
	options json.Options
	parts   [][]byte
}

var frameDecoders = sync.Pool{New: func() any {
	d := new(frameDecoder)
	d.options = json.WithUnmarshalers(json.JoinUnmarshalers(
		json.UnmarshalFromFunc(d.records), json.UnmarshalFromFunc(d.record), json.UnmarshalFromFunc(d.draft), json.UnmarshalFromFunc(unmarshalLease),
		json.UnmarshalFromFunc(unmarshalDuration), json.UnmarshalFunc(unmarshalStart),
	))
	return d
}}

// part returns the part that the next number stands for.
func (d *frameDecoder) part(dec *jsontext.Decoder) ([]byte, error) {
	var i uint
	if err := json.UnmarshalDecode(dec, &i); err != nil {
		return nil, err
	}
	if i >= uint(len(d.parts)) {
		return nil, fmt.Errorf("the frame has no part %d", i)
	}
	part := d.parts[i]
	d.parts[i] = nil // A malformed frame must not have one part parsed many times.
	return part, nil
}

func (d *frameDecoder) records(dec *jsontext.Decoder, into *encoded.Records) error {
	part, err := d.part(dec)
	if err == nil {
		*into, err = encoded.ParseRecords(part)
	}
	return err
}

func (d *frameDecoder) draft(dec *jsontext.Decoder, into *api.Draft) error {
	part, err := d.part(dec)
	if err == nil {
		*into, err = encoded.DecodeDraft(part)
	}
	return err
}

func (d *frameDecoder) record(dec *jsontext.Decoder, into *encoded.Record) error {
	var list encoded.Records
	if err := d.records(dec, &list); err != nil {
		return err
	}
	if list.Len() != 1 {
		return fmt.Errorf("expected one record, not %d", list.Len())
	}
	for r := range list.All() {
		*into = *r
	}
	return nil
}

// unmarshalDuration accepts a negative duration, which a request may not have.
func unmarshalDuration(dec *jsontext.Decoder, into *time.Duration) error {
	token, err := dec.ReadToken()
	if err != nil {
		return err
	}
	text, negative := strings.CutPrefix(token.String(), "-")
	d, fault := jsonform.ParseDuration(text)
	if fault != nil {
		return fault
	}
	if *into = d; negative {
		*into = -d
	}
	return nil
}

// unmarshalStart keeps a starting point from a later version as a kind that every node
// refuses. If it were left zero and then sent back, it would mean the default.
func unmarshalStart(data []byte, into *api.Start) error {
	if into.UnmarshalJSON(data) != nil {
		*into = api.Start{Kind: api.StartKind(data)}
	}
	return nil
}
