package kafkaapi

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
)

// batchWriter encodes one partition's fetched records, uncompressed. They make one batch, unless
// compaction has left a gap that a batch's offsets cannot span.
type batchWriter struct {
	data []byte
	// open is set while the batch at data[start:] takes records. Its header is written last.
	open   bool
	start  int
	header kmsg.RecordBatch
	// headers is a buffer for one record's.
	headers []byte
}

func (w *batchWriter) begin(offset, timestamp int64) {
	w.open, w.start, w.data = true, len(w.data), append(w.data, make([]byte, batchHeaderBytes)...)
	w.header = kmsg.RecordBatch{
		Magic: batchMagic, FirstOffset: offset, FirstTimestamp: timestamp, MaxTimestamp: timestamp,
		PartitionLeaderEpoch: -1, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
	}
}

func (w *batchWriter) end() {
	batch := w.data[w.start:]
	w.open, w.header.Length = false, int32(len(batch)-lengthEnd)
	w.header.AppendTo(batch[:0])
	binary.BigEndian.PutUint32(batch[magicAt+1:], crc32.Checksum(batch[checksumEnd:], castagnoli))
}

func (w *batchWriter) add(rec *encoded.Record, offset int64) {
	var f encoded.Fields
	rec.Body.Parse(&f)
	timestamp := max(f.EventMillis(rec.Time), 0) // Some clients fail on a time before 1970.
	if w.open && offset-w.header.FirstOffset > math.MaxInt32 {
		w.end()
	}
	if !w.open {
		w.begin(offset, timestamp)
	}
	h := &w.header
	h.NumRecords, h.LastOffsetDelta, h.MaxTimestamp = h.NumRecords+1, int32(offset-h.FirstOffset), max(h.MaxTimestamp, timestamp)

	key, value := f.Key, f.Value
	keyLength, valueLength := int32(len(key)), int32(len(value))
	if len(key) == 0 {
		keyLength = -1
	} else if string(key) == api.EmptyKey {
		key, keyLength = nil, 0
	}
	if f.Tombstone {
		valueLength = -1
	}
	var scratch [1 + 3*binary.MaxVarintLen64]byte
	front := kbin.AppendVarlong(scratch[:1], timestamp-h.FirstTimestamp) // It follows the unused attributes.
	front = kbin.AppendVarint(kbin.AppendVarint(front, h.LastOffsetDelta), keyLength)
	headers := w.encodeHeaders(&f)
	length := len(front) + len(key) + kbin.VarintLen(valueLength) + len(value) + kbin.VarintLen(headers) + len(w.headers)

	data := append(append(kbin.AppendVarint(w.data, int32(length)), front...), key...)
	data = append(kbin.AppendVarint(data, valueLength), value...)
	w.data = append(kbin.AppendVarint(data, headers), w.headers...)
}

// encodeHeaders fills w.headers. The record's type comes first, unless one of its headers gives it.
func (w *batchWriter) encodeHeaders(f *encoded.Fields) (count int32) {
	w.headers = w.headers[:0]
	typed := len(f.Type) == 0
	add := func(name string, value []byte) {
		w.headers, count = kbin.AppendVarintBytes(kbin.AppendVarintString(w.headers, name), value), count+1
		typed = typed || name == typeHeader && string(value) == string(f.Type)
	}
	if list := f.HeaderList(); list != nil {
		for _, h := range list {
			add(h.Name, h.Value)
		}
	} else if f.HasHeaders() {
		for name, value := range f.Headers() {
			add(kbin.UnsafeString(name), value)
		}
	}
	if others := len(w.headers); !typed {
		if add(typeHeader, f.Type); others > 0 {
			w.headers = slices.Concat(w.headers[others:], w.headers[:others])
		}
	}
	return count
}

// finish returns the batches, which cover the offsets from from until next. If the last of those
// have no records any more, a batch still ends with them, or a reader would never reach the end.
func (w *batchWriter) finish(from, next int64) []byte {
	if w.open && next-1-w.header.FirstOffset > math.MaxInt32 {
		w.end()
	}
	if !w.open && next > from {
		w.begin(max(from, next-math.MaxInt32), noTimestamp)
	}
	if w.open {
		w.header.LastOffsetDelta = int32(next - 1 - w.header.FirstOffset)
		w.end()
	}
	return w.data
}
