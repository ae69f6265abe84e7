// Package entrycodec encodes the Raft entries that carry commands. An entry holds several
// commands, with the leader's time, a checksum and optional compression.
package entrycodec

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

// An entry consists of a version, a codec, the checksum of the uncompressed body, and the
// body. The body holds the time, the elapsed time, and then length-prefixed fields: the
// cluster's ID, and the commands.
const (
	version     = 1
	headerBytes = 1 + 1 + 4
	stampBytes  = 8 + 8

	codecNone = 0
	codecS2   = 1
	// compressFromBytes is the smallest body that is compressed. Below it, that saves no
	// disk page.
	compressFromBytes = 1 << 10
	// keptBufferBytes is the largest scratch buffer that is kept for reuse.
	keptBufferBytes = 8 << 20
)

const (
	// MaxCommandBytes bounds one command.
	MaxCommandBytes = 24 << 20
	// TargetBytes is the size at which an entry is full. A larger command travels alone.
	TargetBytes = 512 << 10
	// maxBodyBytes bounds what a damaged entry can make a Decoder allocate.
	maxBodyBytes = MaxCommandBytes + TargetBytes
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errDamaged = errors.New("it is damaged")
)

// Encoder builds one entry after another in the same buffers. The zero value is ready.
type Encoder struct {
	// Expansion, if set, returns how many bytes a command gains when it is applied, because it
	// is compressed itself. They count towards TargetBytes.
	Expansion func(command []byte) int

	body, compressed []byte
	expanded         int
}

func (e *Encoder) expansion(command []byte) int {
	if e.Expansion == nil {
		return 0
	}
	return e.Expansion(command)
}

// Start begins an entry of the cluster with this ID.
func (e *Encoder) Start(cluster string) {
	e.body = append(e.body[:0], make([]byte, stampBytes)...)
	e.body, e.expanded = encoded.AppendBytes(e.body, cluster), 0
}

// Add copies a command into the entry.
func (e *Encoder) Add(command []byte) {
	e.body, e.expanded = encoded.AppendBytes(e.body, command), e.expanded+e.expansion(command)
}

// HasRoom reports whether the entry would stay within TargetBytes with command.
func (e *Encoder) HasRoom(command []byte) bool {
	return len(e.body)+e.expanded+len(command)+e.expansion(command) <= TargetBytes
}

// Finish stamps the entry and returns it. Raft keeps entries in memory, so the result is a
// copy of exactly the right size.
func (e *Encoder) Finish(unixMilli int64, elapsed time.Duration) []byte {
	binary.BigEndian.PutUint64(e.body, uint64(unixMilli))
	binary.BigEndian.PutUint64(e.body[8:], uint64(elapsed))
	header := binary.BigEndian.AppendUint32([]byte{version, codecNone}, crc32.Checksum(e.body, castagnoli))
	body := e.body
	if len(body) >= compressFromBytes {
		e.compressed = s2.Encode(e.compressed[:cap(e.compressed)], body)
		if len(e.compressed) < len(body)-len(body)/8 {
			header[1], body = codecS2, e.compressed
		}
	}
	if cap(e.body) > keptBufferBytes {
		e.body, e.compressed = nil, nil
	}
	return bytes.Join([][]byte{header, body}, nil)
}

// Decoder decodes entries, which stay valid until Reset. The zero value is ready.
type Decoder struct {
	arena []byte
	size  int
}

// Size returns the decoded size of the entries since the last Reset.
func (d *Decoder) Size() int { return d.size }

// Reset invalidates the entries decoded so far, and reuses their memory.
func (d *Decoder) Reset() {
	if d.arena, d.size = d.arena[:0], 0; cap(d.arena) > keptBufferBytes {
		d.arena = nil
	}
}

// Decode verifies and decodes an entry. Its commands may share memory with data.
func (d *Decoder) Decode(data []byte) (e store.Entry, err error) {
	if len(data) < headerBytes {
		return e, errDamaged
	}
	if data[0] != version || data[1] > codecS2 {
		return e, fmt.Errorf("it has version %d and codec %d, which this logd does not know; run a newer one", data[0], data[1])
	}
	body := data[headerBytes:]
	if data[1] == codecS2 {
		size, err := s2.DecodedLen(body)
		if err != nil || size > maxBodyBytes {
			return e, errDamaged
		}
		start := len(d.arena)
		d.arena = slices.Grow(d.arena, size)[:start+size]
		if body, err = s2.Decode(d.arena[start:start+size:start+size], body); err != nil {
			return e, errDamaged
		}
	}
	if len(body) <= stampBytes || crc32.Checksum(body, castagnoli) != binary.BigEndian.Uint32(data[2:]) {
		return e, errDamaged
	}
	d.size += len(body)
	var fields [][]byte
	for in := (encoded.Decoder{Rest: body[stampBytes:]}); len(in.Rest) > 0; {
		if fields = append(fields, in.Bytes()); in.Bad {
			return e, errDamaged
		}
	}
	return store.Entry{
		Cluster:  string(fields[0]),
		Time:     int64(binary.BigEndian.Uint64(body)),
		Elapsed:  time.Duration(binary.BigEndian.Uint64(body[8:])),
		Commands: fields[1:],
	}, nil
}
