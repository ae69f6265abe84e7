package peer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"

	"github.com/go-json-experiment/json/v1"
)

// A frame consists of its body's length, a call number, a kind, a checksum of the other
// fields and the body, and the body.
const (
	checksumOffset = 4 + 8 + 1
	headerBytes    = checksumOffset + 4

	// MaxBodyBytes bounds a request or a reply.
	MaxBodyBytes = 64 << 20
	// maxMessageBytes bounds a hello, a visitor's call, and a message on a stream.
	maxMessageBytes = 64 << 10
	// coalesceBytes is the size up to which a frame is copied into one write.
	coalesceBytes = 4 << 10
)

// The kinds of a reply.
const (
	replyOK Kind = iota
	replyError
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type frame struct {
	call uint64
	kind Kind
	body []byte
}

func bodyBytes(parts [][]byte) (n int) {
	for _, p := range parts {
		n += len(p)
	}
	return n
}

// writeFrame writes one frame whose body is the parts. It reports whether every
// byte was written, even with an error.
func writeFrame(w io.Writer, call uint64, kind Kind, parts ...[]byte) (whole bool, err error) {
	size := bodyBytes(parts)
	header := make([]byte, 0, headerBytes+min(size, coalesceBytes))
	header = binary.BigEndian.AppendUint32(header, uint32(size))
	header = append(binary.BigEndian.AppendUint64(header, call), byte(kind))
	sum := crc32.Checksum(header, castagnoli)
	for _, p := range parts {
		sum = crc32.Update(sum, castagnoli, p)
	}
	header = binary.BigEndian.AppendUint32(header, sum)
	for len(parts) > 0 && len(header)+len(parts[0]) <= cap(header) {
		header, parts = append(header, parts[0]...), parts[1:]
	}
	buffers := append(net.Buffers{header}, parts...)
	n, err := buffers.WriteTo(w)
	return n == int64(headerBytes+size), err
}

func readFrame(r io.Reader, maxBytes uint32) (frame, error) {
	var header [headerBytes]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return frame{}, err
	}
	size := binary.BigEndian.Uint32(header[:])
	if size > maxBytes {
		return frame{}, fmt.Errorf("a frame of %d bytes is over the limit of %d; is this logd's peer port, with the same TLS setting?", size, maxBytes)
	}
	f := frame{call: binary.BigEndian.Uint64(header[4:]), kind: Kind(header[12]), body: make([]byte, size)}
	if _, err := io.ReadFull(r, f.body); err != nil {
		return frame{}, err
	}
	sum := crc32.Update(crc32.Checksum(header[:checksumOffset], castagnoli), castagnoli, f.body)
	if sum != binary.BigEndian.Uint32(header[checksumOffset:]) {
		return frame{}, errors.New("a frame was damaged in transit")
	}
	return f, nil
}

// Send writes v as one small JSON message.
func Send(w io.Writer, v any) error {
	body, err := json.Marshal(v)
	if err == nil {
		_, err = writeFrame(w, 0, 0, body)
	}
	return err
}

// Receive reads what Send wrote, and not a byte more.
func Receive(r io.Reader, v any) error {
	f, err := readFrame(r, maxMessageBytes)
	if err != nil {
		return err
	}
	return json.Unmarshal(f.body, v)
}
