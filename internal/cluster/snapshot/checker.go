package snapshot

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"hash"
)

// Checker is a writer that checks a stream against the checksum at its end, and
// stores none of it. The zero Checker is ready for use.
type Checker struct {
	sum hash.Hash
	// tail is the last bytes written, which may turn out to be the checksum.
	tail []byte
}

func (c *Checker) Write(p []byte) (int, error) {
	if c.sum == nil {
		c.sum = sha256.New()
	}
	c.tail = append(c.tail, p...)
	body := max(len(c.tail)-sha256.Size, 0)
	c.sum.Write(c.tail[:body])
	c.tail = append(c.tail[:0], c.tail[body:]...)
	return len(p), nil
}

// Close returns [ErrDamaged] unless what was written is a whole stream.
func (c *Checker) Close() error {
	if c.sum == nil || !bytes.Equal(c.sum.Sum(nil), c.tail) {
		return fmt.Errorf("%w: it does not end in its checksum", ErrDamaged)
	}
	return nil
}
