package replica

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
)

// An entry is a version, a codec, the checksum of the body before compression,
// and the body. The body is the time, the elapsed time, and then fields that
// each start with their length: the cluster's ID and the commands.
const (
	entryVersion     = 1
	entryHeaderBytes = 1 + 1 + 4
	entryStampBytes  = 8 + 8
	maxEntryBytes    = MaxCommandBytes + entryTargetBytes

	codecNone = 0
	codecS2   = 1
	// compressFromBytes is the size under which compression saves no disk page.
	compressFromBytes = 1 << 10
	// keptBufferBytes is the largest scratch buffer that is kept for reuse.
	keptBufferBytes = 2 * applyBatchBytes
)

var (
	castagnoli      = crc32.MakeTable(crc32.Castagnoli)
	errDamagedEntry = errors.New("it is damaged")
)

// entryEncoder builds one entry after another in the same buffers.
type entryEncoder struct{ body, compressed []byte }

func (e *entryEncoder) start(cluster string) {
	e.body = append(e.body[:0], make([]byte, entryStampBytes)...)
	e.add([]byte(cluster))
}

func (e *entryEncoder) add(field []byte) { e.body = encoded.AppendBytes(e.body, field) }

// finish returns the entry in memory of its own, which Raft may keep.
func (e *entryEncoder) finish(unixMilli int64, elapsed time.Duration) []byte {
	binary.BigEndian.PutUint64(e.body, uint64(unixMilli))
	binary.BigEndian.PutUint64(e.body[8:], uint64(elapsed))
	header := binary.BigEndian.AppendUint32([]byte{entryVersion, codecNone}, crc32.Checksum(e.body, castagnoli))
	body := e.body
	if len(body) >= compressFromBytes {
		e.compressed = s2.Encode(e.compressed[:cap(e.compressed)], body)
		if len(e.compressed) < len(body)-len(body)/8 {
			header[1], body = codecS2, e.compressed
		}
	}
	if cap(e.body) > keptBufferBytes {
		*e = entryEncoder{}
	}
	return bytes.Join([][]byte{header, body}, nil)
}

// entryDecoder decodes entries that stay valid until it is reset.
type entryDecoder struct {
	arena []byte
	// size is the decoded size of the entries since the last reset.
	size int
}

func (d *entryDecoder) reset() {
	if d.arena, d.size = d.arena[:0], 0; cap(d.arena) > keptBufferBytes {
		d.arena = nil
	}
}

func (d *entryDecoder) decode(data []byte) (e store.Entry, err error) {
	if len(data) < entryHeaderBytes {
		return e, errDamagedEntry
	}
	if data[0] != entryVersion || data[1] > codecS2 {
		return e, fmt.Errorf("it has version %d and codec %d, which this logd does not know; run a newer one", data[0], data[1])
	}
	body := data[entryHeaderBytes:]
	if data[1] == codecS2 {
		size, err := s2.DecodedLen(body)
		if err != nil || size > maxEntryBytes {
			return e, errDamagedEntry
		}
		start := len(d.arena)
		d.arena = slices.Grow(d.arena, size)[:start+size]
		if body, err = s2.Decode(d.arena[start:start+size:start+size], body); err != nil {
			return e, errDamagedEntry
		}
	}
	if len(body) <= entryStampBytes || crc32.Checksum(body, castagnoli) != binary.BigEndian.Uint32(data[2:]) {
		return e, errDamagedEntry
	}
	d.size += len(body)
	var fields [][]byte
	for in := (encoded.Decoder{Rest: body[entryStampBytes:]}); len(in.Rest) > 0; {
		if fields = append(fields, in.Bytes()); in.Bad {
			return e, errDamagedEntry
		}
	}
	return store.Entry{
		Cluster:  string(fields[0]),
		Time:     int64(binary.BigEndian.Uint64(body)),
		Elapsed:  time.Duration(binary.BigEndian.Uint64(body[8:])),
		Commands: fields[1:],
	}, nil
}
