package encoded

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
	// WholeBytes is set only in a stub, to the size of the body that it stands for.
	WholeBytes int
}

// Decode returns the record. Its value aliases the body.
func (r *Record) Decode() (out api.Record) {
	var f Fields
	r.Body.Parse(&f)
	out.Position, out.Topic, out.Partition, out.Time = r.Position, r.Topic, r.Partition, time.UnixMilli(r.Time).UTC()
	out.Key, out.Type, out.EventTime = string(f.Key), string(f.Type), f.EventTime
	out.JSON, out.Tombstone = f.JSON, f.Tombstone
	if !f.Tombstone {
		out.Value = f.Value
	}
	if f.HasTags() {
		for tag := range f.Tags() {
			out.Tags = append(out.Tags, string(tag))
		}
	}
	if f.HasHeaders() {
		out.Headers = map[string]string{}
		for name, value := range f.Headers() {
			out.Headers[string(name)] = string(value)
		}
	}
	if len(f.extension) > 0 {
		f.decodeExtension(&out)
	}
	return out
}

// Records is a list of records in one buffer. Each record is encoded as the difference in position
// from the previous record, its partition, the difference in time, its topic (empty if unchanged)
// and its body. The zero value is an empty list.
type Records struct {
	data  []byte
	count int
	// reserved says that data is the list's own, from [Records.Reserve].
	reserved bool
	// These are the last record's, which the next one is encoded against.
	topic    string
	position api.Position
	time     int64
}

// Append adds a copy of r.
func (l *Records) Append(r *Record) {
	if r.IsStub() {
		panic("the stub of a cold record was taken for the record")
	}
	b := binary.AppendVarint(l.data, int64(r.Position-l.position))
	b = binary.AppendUvarint(b, uint64(r.Partition))
	b = binary.AppendVarint(b, r.Time-l.time)
	if r.Topic == l.topic {
		b = append(b, 0)
	} else {
		b, l.topic = AppendBytes(b, r.Topic), r.Topic
	}
	l.data, l.position, l.time = AppendBytes(b, r.Body), r.Position, r.Time
	l.count++
}

// Reset empties the list, and keeps its buffer.
func (l *Records) Reset() { *l = Records{data: l.data[:0], reserved: l.reserved} }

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
	for ; len(data) > 0; l.count++ {
		var ok bool
		if data, ok = r.read(data); !ok || r.Topic == "" || !r.Body.Parse(&f) {
			return Records{}, errors.New("malformed list of records")
		}
	}
	l.topic, l.position, l.time = r.Topic, r.Position, r.Time
	return l, nil
}

// read replaces r with the next record, which is at the start of data. This is a reader's hot
// loop, so it avoids [Decoder], whose every step stores a pointer.
func (r *Record) read(data []byte) (rest []byte, ok bool) {
	var numbers [4]uint64 // position, partition, time and the topic's length
	for i := range numbers {
		v, n := binary.Uvarint(data)
		if n <= 0 {
			return nil, false
		}
		numbers[i], data = v, data[n:]
	}
	r.Position, r.Partition, r.Time = r.Position+api.Position(zigzagDecode(numbers[0])), int(numbers[1]), r.Time+zigzagDecode(numbers[2])
	if n := numbers[3]; n > uint64(len(data)) {
		return nil, false
	} else if n > 0 {
		r.Topic, data = string(data[:n]), data[n:]
	}
	r.Body, rest, ok = cutBytes(data)
	return rest, ok
}

// All yields the records, which must not be changed. It reuses the pointer, but not the bodies.
func (l *Records) All() iter.Seq[*Record] {
	return func(yield func(*Record) bool) {
		var r Record
		for data := l.data; len(data) > 0; {
			if data, _ = r.read(data); !yield(&r) {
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
