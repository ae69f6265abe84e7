package wire

import (
	"encoding/binary"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/logd/logd/api"
)

// Record is a record of the log whose body is still encoded.
type Record struct {
	Position  api.Position
	Topic     string
	Partition int
	// Time is in Unix milliseconds.
	Time int64
	Body Body
}

// Decode returns the record. Its value aliases the body.
func (r *Record) Decode() api.Record {
	var f Fields
	r.Body.Parse(&f)
	out := api.Record{
		Position: r.Position, Topic: r.Topic, Partition: r.Partition, Time: time.UnixMilli(r.Time).UTC(),
		Key: string(f.Key), Type: string(f.Type), EventTime: f.EventTime,
		JSON: f.JSON, Tombstone: f.Tombstone,
	}
	if !f.Tombstone {
		out.Value = f.Value
	}
	for tag := range f.Tags() {
		out.Tags = append(out.Tags, string(tag))
	}
	if f.HasHeaders() {
		out.Headers = map[string]string{}
		for name, value := range f.Headers() {
			out.Headers[string(name)] = string(value)
		}
	}
	return out
}

// Records is a list of records in one buffer. Each is its position, partition,
// time, topic (empty if it is the previous record's) and body. The zero value is
// an empty list.
type Records struct {
	data  []byte
	count int
	topic string // of the last record
}

// Append adds a copy of r.
func (l *Records) Append(r *Record) {
	b := binary.AppendUvarint(l.data, uint64(r.Position))
	b = binary.AppendUvarint(b, uint64(r.Partition))
	b = binary.AppendVarint(b, r.Time)
	if r.Topic == l.topic {
		b = append(b, 0)
	} else {
		b, l.topic = AppendBytes(b, r.Topic), r.Topic
	}
	l.data = AppendBytes(b, r.Body)
	l.count++
}

// Grow makes room for n more bytes of encoded records.
func (l *Records) Grow(n int) { l.data = slices.Grow(l.data, n) }

// Len returns the number of records.
func (l *Records) Len() int { return l.count }

// Bytes returns the encoded list, which [ParseRecords] reads.
func (l *Records) Bytes() []byte { return l.data }

// ParseRecords checks an encoded list. The result aliases data.
func ParseRecords(data []byte) (Records, error) {
	l := Records{data: data}
	var r Record
	var f Fields
	for d := (Decoder{Rest: data}); len(d.Rest) > 0; l.count++ {
		if r.read(&d); d.Bad || r.Topic == "" || !r.Body.Parse(&f) {
			return Records{}, errors.New("malformed list of records")
		}
	}
	l.topic = r.Topic
	return l, nil
}

// read replaces r with the next record, which may inherit its topic.
func (r *Record) read(d *Decoder) {
	r.Position, r.Partition, r.Time = api.Position(d.Uint()), int(d.Uint()), d.Int()
	if topic := d.Bytes(); len(topic) > 0 {
		r.Topic = string(topic)
	}
	r.Body = d.Bytes()
}

// All yields the records. It reuses the pointer, but not the bodies.
func (l *Records) All() iter.Seq[*Record] {
	return func(yield func(*Record) bool) {
		var r Record
		for d := (Decoder{Rest: l.data}); len(d.Rest) > 0; {
			if r.read(&d); !yield(&r) {
				return
			}
		}
	}
}

// Decode returns the records. Their values alias the list's buffer.
func (l *Records) Decode() []api.Record {
	out := make([]api.Record, 0, l.count)
	for r := range l.All() {
		out = append(out, r.Decode())
	}
	return out
}
