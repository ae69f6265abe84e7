package kafkaapi

import (
	"hash/crc32"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
)

// The layout of a record batch.
const (
	batchMagic = 2
	// The length counts the bytes after lengthEnd, and the checksum covers those after checksumEnd.
	lengthEnd, magicAt, checksumEnd, batchHeaderBytes = 12, 16, 21, 61

	attributeCodec         = 0x07
	attributeTransactional = 0x10
	attributeControl       = 0x20

	noTimestamp = -1
	// maxTimestamp is the end of the year 9999, the latest event time.
	maxTimestamp = 253402300799999
)

// typeHeader is the header that holds a record's type.
const typeHeader = "type"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func errInvalidRecord(format string, args ...any) error {
	return refusal(kerr.InvalidRecord, format, args...)
}

// parseBatch checks all of a produced batch but its records.
func parseBatch(data []byte) (b kmsg.RecordBatch, err error) {
	switch {
	case len(data) > magicAt && data[magicAt] < batchMagic:
		return b, refusal(kerr.UnsupportedForMessageFormat, "logd needs the record format of Kafka 0.11 or later; raise the client's protocol version")
	case b.ReadFrom(data) != nil || b.Magic != batchMagic || int(b.Length) != len(data)-lengthEnd || b.NumRecords < 1 || b.LastOffsetDelta != b.NumRecords-1:
		return b, errInvalidRecord("a partition's records must be one whole batch, with consecutive offsets")
	case uint32(b.CRC) != crc32.Checksum(data[checksumEnd:], castagnoli):
		return b, refusal(kerr.CorruptMessage, "the batch's checksum is wrong")
	case b.Attributes&(attributeTransactional|attributeControl) != 0:
		return b, errTransactions
	}
	return b, nil
}

// converter turns Kafka's batches into commits. It keeps its buffers between them.
type converter struct {
	decompressor
	drafts  []api.Draft
	headers []api.Header
}

var converters = sync.Pool{New: func() any { return new(converter) }}

// convert appends to dst as many commits as the batch's records need.
func (c *converter) convert(dst *encoded.Batch, topic string, partition int, b *kmsg.RecordBatch) error {
	data, err := c.decompress(b.Attributes&attributeCodec, b.Records)
	if err != nil {
		return err
	}
	in := kbin.Reader{Src: data}
	for i := int32(0); i < b.NumRecords; {
		c.drafts, c.headers = c.drafts[:0], c.headers[:0]
		for start := len(in.Src); i < b.NumRecords && len(c.drafts) < api.MaxCommitRecords && len(c.headers) < splitHeaders && start-len(in.Src) < splitBytes; i++ {
			c.drafts = append(c.drafts, api.Draft{Topic: topic, Partition: &partition})
			if err = c.readRecord(&c.drafts[len(c.drafts)-1], in.VarintBytes(), b.FirstTimestamp, i); err != nil {
				break
			}
		}
		if err == nil {
			dst.Add(&api.Commit{Records: c.drafts})
		}
		clear(c.drafts) // They refer to the request.
		clear(c.headers)
		if err != nil {
			return err
		}
		if len(dst.Data) > api.MaxRequestBytes {
			return errBatchTooLarge
		}
	}
	if len(in.Src) > 0 {
		return errInvalidRecord("the batch goes on after its %d records", b.NumRecords)
	}
	return nil
}

// readRecord fills d, which then aliases data, from record number i of a batch.
func (c *converter) readRecord(d *api.Draft, data []byte, firstTimestamp int64, i int32) error {
	in := kbin.Reader{Src: data}
	in.Int8() // The attributes are unused.
	timestamp, delta := firstTimestamp+in.Varlong(), in.Varint()
	key, value, headers := in.VarintBytes(), in.VarintBytes(), in.VarintArrayLen()
	if headers > api.MaxHeaderBytes {
		return refusal(kerr.MessageTooLarge, "record %d has %d headers, and they may have %d bytes in all", i, headers, api.MaxHeaderBytes)
	}
	first := len(c.headers)
	for range headers {
		c.headers = append(c.headers, api.Header{Name: in.UnsafeVarintString(), Value: in.VarintBytes()})
	}
	switch {
	case !in.Ok() || len(in.Src) > 0 || delta != i || headers < 0:
		return errInvalidRecord("record %d is malformed", i)
	case timestamp < noTimestamp || timestamp > maxTimestamp:
		return refusal(kerr.InvalidTimestamp, "record %d has the timestamp %d, which is not milliseconds from 1970 to the year 9999", i, timestamp)
	case string(key) == api.EmptyKey:
		return errInvalidRecord("record %d has the key %q, which is reserved", i, api.EmptyKey)
	}
	if d.Key = kbin.UnsafeString(key); key != nil && len(key) == 0 {
		d.Key = api.EmptyKey
	}
	if timestamp != noTimestamp {
		d.EventTime = time.UnixMilli(timestamp)
	}
	d.Value, d.Tombstone, d.JSON = value, value == nil, encoded.IsJSON(value)
	d.Type, d.HeaderList = cutType(c.headers[first:])
	return nil
}

// cutType returns the type that the last header of its name gives, if that is a valid one. It
// removes that header only if a fetch would put it back in the same place, which is the first.
func cutType(headers []api.Header) (recordType string, rest []api.Header) {
	for i, h := range slices.Backward(headers) {
		if h.Name != typeHeader {
			continue
		}
		if len(h.Value) == 0 || len(h.Value) > api.MaxTypeBytes || !utf8.Valid(h.Value) {
			break
		}
		if i == 0 {
			headers = headers[1:]
		}
		return kbin.UnsafeString(h.Value), headers
	}
	return "", headers
}
