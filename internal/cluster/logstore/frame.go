package logstore

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"iter"

	"github.com/hashicorp/raft"
)

// A segment file is a series of frames, one for each write, and may end in zeros. All
// numbers are big-endian.
//
//	frame    marker (8), checksum (4), write number (8), kind (1), size of the body (8), body
//	head     first index (8), last index (8), state
//	entries  for each: index (8), term (8), type (1), size of the extensions (1), size of the data (4), extensions, data
//
// The checksum covers the rest of the frame. The marker is random, and the same throughout
// a segment. It lets a reader find the next frame after a damaged one, and no entry's data
// can imitate it.
const (
	markerBytes      = 8
	checksumEnd      = markerBytes + 4
	frameHeaderBytes = checksumEnd + 17
	boundsBytes      = 16
	entryHeaderBytes = 22
)

// The kinds of frame.
const (
	// A headFrame replaces the log's bounds and state. Every segment starts with one.
	headFrame = 1
	// An entriesFrame appends entries.
	entriesFrame = 2
)

// frame is a whole frame, with its header.
type frame []byte

func (f frame) number() uint64 { return binary.BigEndian.Uint64(f[checksumEnd:]) }
func (f frame) kind() byte     { return f[checksumEnd+8] }
func (f frame) body() []byte   { return f[frameHeaderBytes:] }

// newFrame starts a frame in buffer. Append the body, and then call seal.
func newFrame(buffer []byte, kind byte) frame {
	f := append(buffer[:0], make([]byte, frameHeaderBytes)...)
	f[checksumEnd+8] = kind
	return f
}

func (f frame) seal(marker []byte, number uint64) {
	copy(f, marker)
	binary.BigEndian.PutUint64(f[checksumEnd:], number)
	binary.BigEndian.PutUint64(f[checksumEnd+9:], uint64(len(f.body())))
	binary.BigEndian.PutUint32(f[markerBytes:], crc32.Checksum(f[checksumEnd:], castagnoli))
}

// markerOf returns a segment's marker, even if its first bytes are damaged.
func markerOf(content []byte) []byte {
	first := content[:min(markerBytes, len(content))]
	if head := frameAt(content); head != nil && frameAt(content[len(head):]) == nil {
		return first // The second frame may be torn, and its data must not be searched.
	}
	// The data of a damaged frame may imitate frames, but the true ones that follow come last.
	last := first
	for at := 0; at < len(content); at++ {
		if f := frameAt(content[at:]); f != nil {
			if last = f[:markerBytes]; at > 0 && bytes.Equal(last, first) {
				break
			}
			at += len(f) - 1
		}
	}
	return last
}

// intactFrames yields each frame of a segment whose checksum is right, with its offset. Only the
// first may lack the marker, since no data can be mistaken for it.
func intactFrames(content, marker []byte) iter.Seq2[int64, frame] {
	return func(yield func(int64, frame) bool) {
		for at := 0; at < len(content); {
			if f := frameAt(content[at:]); f == nil || at > 0 && !bytes.HasPrefix(f, marker) {
				skip := bytes.Index(content[at+1:], marker)
				if skip < 0 {
					return
				}
				at += 1 + skip
			} else if yield(int64(at), f) {
				at += len(f)
			} else {
				return
			}
		}
	}
}

// frameAt returns the frame at the start of rest, or nil if there is no intact one.
func frameAt(rest []byte) frame {
	if len(rest) < frameHeaderBytes {
		return nil
	}
	size := binary.BigEndian.Uint64(rest[checksumEnd+9:])
	if size < boundsBytes || size > uint64(len(rest)-frameHeaderBytes) {
		return nil
	}
	f := rest[:frameHeaderBytes+size]
	if binary.BigEndian.Uint32(f[markerBytes:]) != crc32.Checksum(f[checksumEnd:], castagnoli) {
		return nil
	}
	return f
}

func encodeHead(buffer []byte, h head) frame {
	f := binary.BigEndian.AppendUint64(newFrame(buffer, headFrame), h.first)
	return append(binary.BigEndian.AppendUint64(f, h.last), h.state...)
}

func decodeHead(f frame) head {
	body := f.body()
	h := head{writes: f.number(), first: binary.BigEndian.Uint64(body), last: binary.BigEndian.Uint64(body[8:])}
	if len(body) > boundsBytes {
		h.state = bytes.Clone(body[boundsBytes:])
	}
	return h
}

func encodeEntries(buffer []byte, logs []raft.Log) frame {
	f := newFrame(buffer, entriesFrame)
	for _, log := range logs {
		f = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(f, log.Index), log.Term)
		f = binary.BigEndian.AppendUint32(append(f, byte(log.Type), byte(len(log.Extensions))), uint32(len(log.Data)))
		f = append(append(f, log.Extensions...), log.Data...)
	}
	return f
}

// decodeEntry returns the entry at the start of rest, which shares its memory, and its
// encoded size. The size is 0 if the entry does not fit.
func decodeEntry(rest []byte) (_ raft.Log, size int) {
	if len(rest) < entryHeaderBytes {
		return raft.Log{}, 0
	}
	data := entryHeaderBytes + int(rest[17])
	end := int64(data) + int64(binary.BigEndian.Uint32(rest[18:]))
	if end > int64(len(rest)) {
		return raft.Log{}, 0
	}
	return raft.Log{
		Index: binary.BigEndian.Uint64(rest), Term: binary.BigEndian.Uint64(rest[8:]), Type: raft.LogType(rest[16]),
		Extensions: rest[entryHeaderBytes:data:data], Data: rest[data:end:end],
	}, int(end)
}
