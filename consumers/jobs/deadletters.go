package jobs

import (
	"encoding/binary"
	"iter"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

// A dead letter is two rows: a small one that lists it, and a copy of its record, which outlives
// the topic's retention. A redrive turns the first row into a job, and keeps the second until
// that job is acknowledged.

// DeadLetter is the row that lists a dead letter.
type DeadLetter struct {
	Topic     log.TopicID `json:"topic"`
	Partition int         `json:"partition"`
	Key       string      `json:"key,omitzero"`
	// KeyBase64 is the key, instead, if it is not UTF-8.
	KeyBase64 *string `json:"key_base64,omitzero"`
	Attempts  int     `json:"attempts"`
	Error     string  `json:"error"`
	Time      int64   `json:"time"`
	// Serial orders dead letters by creation. It is 0 in those written under format 1.
	Serial uint64 `json:"serial,omitzero"`
}

// LetterKey returns the key of a [DeadLetter].
func (q *Queue) LetterKey(p api.Position) []byte {
	return store.DeadLetters.Key(q.id, 0, uint64(p))
}

// CopyKey returns the key of the copy of a dead letter's record.
func (q *Queue) CopyKey(p api.Position) []byte {
	return store.DeadLetters.Key(q.id, 1, uint64(p))
}

// Letters yields the dead letters after a position.
func (q *Queue) Letters(rows *store.Reader, after api.Position) iter.Seq2[api.Position, DeadLetter] {
	return func(yield func(api.Position, DeadLetter) bool) {
		for key, value := range rows.Rows(q.LetterKey(min(after, log.End)+1), q.CopyKey(0)) {
			if !yield(api.Position(store.LastNumber(key)), store.Decode[DeadLetter](value)) {
				return
			}
		}
	}
}

// Copy returns the record of a dead letter, or of a redriven job.
func (q *Queue) Copy(rows *store.Reader, p api.Position) (encoded.Record, bool) {
	value, ok := rows.Get(q.CopyKey(p))
	if !ok {
		return encoded.Record{}, false
	}
	return q.ParseCopy(p, value), true
}

// stubMark starts the copy of a stub, and the size of the whole body follows. No list of records
// starts with it.
const stubMark = 0

// EncodeCopy returns the row for a copy of a record or a stub.
func EncodeCopy(rec *encoded.Record) []byte {
	var list encoded.Records
	plain := *rec
	plain.WholeBytes = 0
	if list.Append(&plain); !rec.IsStub() {
		return list.Bytes()
	}
	return append(binary.AppendUvarint([]byte{stubMark}, uint64(rec.WholeBytes)), list.Bytes()...)
}

// ParseCopy decodes the row at CopyKey(p).
func (q *Queue) ParseCopy(p api.Position, value []byte) encoded.Record {
	var wholeBytes int
	if len(value) > 0 && value[0] == stubMark {
		d := encoded.Decoder{Rest: value[1:]}
		wholeBytes = int(d.Uint())
		value = d.Rest
	}
	if list, err := encoded.ParseRecords(value); err == nil {
		for rec := range list.All() {
			rec.WholeBytes = wholeBytes
			return *rec
		}
	}
	store.Corrupt("dead letter %d of %s is malformed", p, q.name)
	return encoded.Record{}
}

// TopicsOfCopies returns a function that gives the topic name of a copied record. The name comes
// from the copy, because a table's ID changes with each rebuild.
func (q *Queue) TopicsOfCopies(rows *store.Reader) func(log.TopicID, api.Position) string {
	names := map[log.TopicID]string{}
	return func(id log.TopicID, position api.Position) string {
		if names[id] == "" {
			rec, _ := q.Copy(rows, position)
			names[id] = rec.Topic
		}
		return names[id]
	}
}
