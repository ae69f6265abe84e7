package bucket

import (
	"bytes"
	"context"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"filippo.io/age"
	"golang.org/x/crypto/chacha20poly1305"
)

var errUndecryptable = fmt.Errorf("%w, or was not encrypted with this key", ErrDamaged)

// The layout of an age file (c2sp.org/age): a header, a nonce, and chunks that are sealed one by one.
const (
	ageMagic       = "age-encryption.org/v1\n"
	nonceBytes     = 16
	chunkBytes     = 64 << 10
	tagBytes       = chacha20poly1305.Overhead
	sealedBytes    = chunkBytes + tagBytes
	maxHeaderBytes = 4 << 10
)

// encrypted stores each object as an age file, which the age program can open too.
type encrypted struct {
	Bucket
	*fileKey
}

// fileKey is the content of a key file.
type fileKey struct {
	path      string
	identity  age.Identity
	recipient age.Recipient
	// chunksAt is where the chunks begin in every file that is encrypted with this key.
	chunksAt int64
}

func readKeyFile(path string) (*fileKey, error) {
	text, err := os.ReadFile(path)
	if err != nil { // The path may be the key itself, given by mistake.
		return nil, fmt.Errorf("read the archive's key file: %w", errors.Unwrap(err))
	}
	k := &fileKey{path: path}
	// The library's error may quote a part of the key.
	if identities, _ := age.ParseIdentities(bytes.NewReader(text)); len(identities) == 1 {
		k.identity = identities[0]
	}
	switch identity := k.identity.(type) {
	case *age.X25519Identity:
		k.recipient = identity.Recipient()
	case *age.HybridIdentity:
		k.recipient = identity.Recipient()
	default:
		return nil, fmt.Errorf("the archive's key file %s must hold exactly one secret key, as `age-keygen -o FILE` writes it", path)
	}
	var start bytes.Buffer
	if _, err := age.Encrypt(&start, k.recipient); err != nil {
		return nil, fmt.Errorf("the archive's key file %s: %w", path, err)
	}
	k.chunksAt = int64(start.Len())
	return k, nil
}

// open returns the cipher of the file that begins with start.
func (k *fileKey) open(start []byte) (cipher.AEAD, error) {
	if int64(len(start)) < k.chunksAt {
		return nil, errUndecryptable
	}
	secret, err := age.DecryptHeader(start[:k.chunksAt-nonceBytes], k.identity)
	if err != nil {
		return nil, errUndecryptable
	}
	key, err := hkdf.Key(sha256.New, secret, start[k.chunksAt-nonceBytes:k.chunksAt], "payload", chacha20poly1305.KeySize)
	if err != nil {
		return nil, err
	}
	return chacha20poly1305.New(key)
}

func (b encrypted) Put(ctx context.Context, key string, body io.Reader, size int64) error {
	sealed, err := age.EncryptReader(&exactReader{body, size}, b.recipient)
	if err != nil {
		return err
	}
	return b.Bucket.Put(ctx, key, sealed, b.chunksAt+size+max((size+chunkBytes-1)/chunkBytes, 1)*tagBytes)
}

// Get fetches only the header and the chunks of the range, and both at once. The library's own
// random access would first need the object's size and its last chunk, which is two more round trips.
func (b encrypted) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	r := &chunkReader{key: key, next: uint64(offset / chunkBytes), skip: int(offset % chunkBytes)}
	from, span := b.chunksAt+int64(r.next)*sealedBytes, int64(ToEnd)
	if length != ToEnd {
		span = (int64(r.skip) + length + chunkBytes - 1) / chunkBytes * sealedBytes
	}
	var start []byte
	var startErr, err error
	if r.next == 0 {
		if span != ToEnd {
			span += b.chunksAt
		}
		if r.body, err = b.Bucket.Get(ctx, key, 0, span); err == nil {
			start, startErr = io.ReadAll(io.LimitReader(r.body, b.chunksAt))
		}
	} else {
		fetched := make(chan struct{})
		go func() {
			defer close(fetched)
			start, startErr = readStart(ctx, b.Bucket, key, b.chunksAt)
		}()
		r.body, err = b.Bucket.Get(ctx, key, from, span)
		<-fetched
	}
	if err != nil {
		return nil, err
	}
	if startErr == nil {
		r.cipher, startErr = b.open(start)
	}
	if startErr != nil {
		return nil, errors.Join(fmt.Errorf("decrypt %s: %w", key, startErr), r.body.Close())
	}
	if length == ToEnd {
		return readCloser{r, r.body}, nil
	}
	return readCloser{io.LimitReader(r, length), r.body}, nil
}

// chunkReader decrypts consecutive chunks. Each is sealed with its number, and with whether it is
// the last, so an object cannot be cut short or rearranged unnoticed.
type chunkReader struct {
	key    string
	body   io.ReadCloser
	cipher cipher.AEAD
	// next is the number of the next chunk, and skip what the reader does not want of it.
	next uint64
	skip int

	sealed, plain, unread []byte
	err                   error
}

func (r *chunkReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		if r.err != nil {
			return 0, r.err
		}
		if r.err = r.readChunk(); r.err != nil && !errors.Is(r.err, io.EOF) {
			r.err = fmt.Errorf("decrypt %s: %w", r.key, r.err)
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// readChunk returns io.EOF with the last chunk.
func (r *chunkReader) readChunk() error {
	first := r.sealed == nil
	if first {
		r.sealed, r.plain = make([]byte, sealedBytes), make([]byte, chunkBytes)
	}
	// Unlike io.ReadFull, this tells the end of a body from a broken connection.
	sealed := bytes.NewBuffer(r.sealed[:0])
	n, err := sealed.ReadFrom(io.LimitReader(r.body, sealedBytes))
	switch r.sealed = sealed.Bytes(); {
	case err != nil:
		return err
	case n == 0 && first && r.next > 0: // The range begins past the end.
		return io.EOF
	}
	var nonce [chacha20poly1305.NonceSize]byte
	binary.BigEndian.PutUint64(nonce[3:], r.next)
	for _, end := range []error{nil, io.EOF} {
		if plain, err := r.cipher.Open(r.plain[:0], nonce[:], r.sealed, nil); err == nil {
			r.unread, r.next, r.skip = plain[min(r.skip, len(plain)):], r.next+1, 0
			return end
		}
		nonce[len(nonce)-1] = 1
	}
	return errUndecryptable
}
