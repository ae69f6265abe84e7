package kafkaapi

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// frame is one request as it was sent, without its length.
type frame struct {
	data []byte
	// release returns its memory to the server's budget.
	release func()
}

// key returns the API that a frame is for, or -1 if it is too short to say.
func (f frame) key() kmsg.Key { return keyOf(f.data) }

func keyOf(data []byte) kmsg.Key {
	if len(data) < 2 {
		return -1
	}
	return kmsg.Key(binary.BigEndian.Uint16(data))
}

// readFrame waits for the next frame. It checks the length, and waits for room, before it allocates.
func (c *conn) readFrame(in *bufio.Reader) (f frame, err error) {
	var length [4]byte
	_ = c.socket.SetReadDeadline(time.Time{}) // The goroutine that answers closes an idle connection.
	if _, err := io.ReadFull(in, length[:]); err != nil {
		return f, err
	}
	size := int64(binary.BigEndian.Uint32(length[:]))
	_ = c.socket.SetReadDeadline(time.Now().Add(transferStepTimeout))
	start, err := in.Peek(int(min(size, 2)))
	if err != nil {
		return f, err
	}
	limit, budget, cost := int64(maxFrameBytes), c.otherFrames, size*decodedCopies
	if keyOf(start) == kmsg.Produce {
		limit, budget, cost = maxProduceFrameBytes, c.produceFrames, size
	}
	if !c.admitted() {
		limit = maxAnonymousFrameBytes
	}
	if size > limit {
		return f, fmt.Errorf("%w: a request claims %d bytes, and the limit is %d; check that both ends agree on TLS and SASL", errProtocol, size, limit)
	}
	f.release = func() {}
	if size > freeFrameBytes {
		if err := budget.Acquire(c.open, cost); err != nil {
			return f, err
		}
		f.release = func() { budget.Release(cost) }
	}
	f.data = make([]byte, size)
	for step := range slices.Chunk(f.data, transferStepBytes) {
		_ = c.socket.SetReadDeadline(time.Now().Add(transferStepTimeout))
		if _, err := io.ReadFull(in, step); err != nil {
			f.release()
			return f, err
		}
	}
	return f, nil
}

// writeFrame sends a frame whose first four bytes have been left for its length.
func (c *conn) writeFrame(data []byte) error {
	binary.BigEndian.PutUint32(data, uint32(len(data)-4))
	for step := range slices.Chunk(data, transferStepBytes) {
		_ = c.socket.SetWriteDeadline(time.Now().Add(transferStepTimeout))
		if _, err := c.socket.Write(step); err != nil {
			return err
		}
	}
	return nil
}
