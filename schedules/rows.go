package schedules

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

// Place is a schedule's place in its topic's timeline. No two schedules ever have the same.
type Place struct {
	// Due is in Unix milliseconds.
	Due int64
	// Serial orders the schedules of one millisecond as they were set.
	Serial uint64
}

// Start is before every schedule's place.
var Start = Place{Due: -1 << 63}

// PlaceBytes is the size of an encoded [Place].
const PlaceBytes = 16

func (p Place) compare(other Place) int {
	return cmp.Or(cmp.Compare(p.Due, other.Due), cmp.Compare(p.Serial, other.Serial))
}

func (p Place) next() Place { return Place{p.Due, p.Serial + 1} }

// Append appends an encoding that sorts as places do.
func (p Place) Append(dst []byte) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, uint64(p.Due)^1<<63), p.Serial)
}

// ReadPlace decodes the place that data ends with.
func ReadPlace(data []byte) Place {
	data = data[len(data)-PlaceBytes:]
	return Place{int64(binary.BigEndian.Uint64(data) ^ 1<<63), binary.BigEndian.Uint64(data[8:])}
}

// Pending is a schedule that has not fired.
type Pending struct {
	Place
	Name string
	// Record has no topic.
	Record encoded.ParsedDraft
}

// spans lists where a topic's schedules have rows.
var spans = [...]store.Span{store.ScheduleTimes, store.ScheduleNames, store.ScheduleKeys}

func timeline(topic log.TopicID) []byte { return store.ScheduleTimes.Key(uint64(topic)) }

func nameRow(topic log.TopicID, name string) []byte {
	return append(store.ScheduleNames.Key(uint64(topic)), name...)
}

// keyRows returns the prefix of the rows of the schedules whose record has a key.
func keyRows(topic log.TopicID, key []byte) []byte {
	return slices.Clip(encoded.AppendBytes(store.ScheduleKeys.Key(uint64(topic)), key))
}

func totalsRow(topic log.TopicID) []byte { return store.ScheduleTotals.Key(uint64(topic)) }

// encode returns the value of the schedule's row in the timeline.
func (p *Pending) encode() []byte {
	value := make([]byte, 0, len(p.Name)+len(p.Record.Body)+8)
	return append(binary.AppendVarint(encoded.AppendBytes(value, p.Name), int64(p.Record.Partition)), p.Record.Body...)
}

// decodePending reads a row of a timeline. The record's body aliases value.
func decodePending(place Place, value []byte) Pending {
	d := encoded.Decoder{Rest: value}
	p := Pending{Place: place, Name: string(d.Bytes())}
	p.Record.Partition = int(d.Int())
	if p.Record.Body = d.Rest; d.Bad {
		store.Corrupt("the schedule that is due at %d is cut short", place.Due)
	}
	return p
}

func (p *Pending) key() []byte {
	var f encoded.Fields
	p.Record.Body.Parse(&f)
	return f.Key
}

// lookUpName returns a named schedule's place and its record's key. That is enough to remove it,
// so the cost of doing so does not depend on the record's size.
func lookUpName(rows *store.Reader, topic log.TopicID, name string) (place Place, key []byte, found bool) {
	value, found := rows.Get(nameRow(topic, name))
	if !found {
		return Place{}, nil, false
	}
	return ReadPlace(value), value[:len(value)-PlaceBytes], true
}
