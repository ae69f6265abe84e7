package bucket

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
)

// sampledObjects is how many objects a key is tried on. Most must agree, so that a damaged one
// neither locks the archive nor opens it.
const sampledObjects = 3

// keyChecked refuses to use an archive whose objects have another key than this process, or
// none when it has one, or one when it has none. So one archive never holds both kinds.
type keyChecked struct {
	Bucket
	// stored is the same bucket without decryption, and key is nil if there is none.
	stored  Bucket
	key     *fileKey
	matches atomic.Bool
}

func withKey(stored Bucket, keyFile string) (_ Bucket, err error) {
	b := &keyChecked{Bucket: stored, stored: stored}
	if keyFile != "" {
		if b.key, err = readKeyFile(keyFile); err != nil {
			return nil, err
		}
		b.Bucket = encrypted{stored, b.key}
	}
	return b, nil
}

func (b *keyChecked) check(ctx context.Context) error {
	if b.matches.Load() {
		return nil
	}
	page, _, err := b.stored.List(ctx, "", "")
	if err != nil {
		return err
	}
	var sampled int
	var mismatches []error
	for i := 0; i < len(page) && sampled < sampledObjects; i++ {
		if !strings.Contains(page[i].Key, "/") {
			continue // Not an archive's object, but perhaps someone's note.
		}
		start, err := readStart(ctx, b.stored, page[i].Key, maxHeaderBytes)
		if errors.Is(err, ErrNotFound) {
			continue
		} else if err != nil {
			return err
		}
		if sampled++; b.mismatch(start) != nil {
			mismatches = append(mismatches, b.mismatch(start))
		}
	}
	if 2*len(mismatches) > sampled {
		return mismatches[0]
	}
	b.matches.Store(sampled > 0) // Another process may be the first to write.
	return nil
}

// mismatch says why an object that begins with start does not fit the key.
func (b *keyChecked) mismatch(start []byte) error {
	isEncrypted := bytes.HasPrefix(start, []byte(ageMagic))
	switch {
	case b.key == nil && isEncrypted:
		return fmt.Errorf("%w: the archive is encrypted, and no key was given; name its file with --archive-key-file", ErrKey)
	case b.key == nil:
		return nil
	case !isEncrypted:
		return fmt.Errorf("%w: the archive is not encrypted; leave out --archive-key-file, or begin an encrypted archive under another prefix", ErrKey)
	}
	if _, err := b.key.open(start); err != nil {
		return fmt.Errorf("%w: the archive is encrypted with another key than the one in %s", ErrKey, b.key.path)
	}
	return nil
}

func (b *keyChecked) Put(ctx context.Context, key string, body io.Reader, size int64) error {
	if err := b.check(ctx); err != nil {
		return err
	}
	return b.Bucket.Put(ctx, key, body, size)
}

func (b *keyChecked) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	if err := b.check(ctx); err != nil {
		return nil, err
	}
	return b.Bucket.Get(ctx, key, offset, length)
}

func (b *keyChecked) Delete(ctx context.Context, key string) error {
	if err := b.check(ctx); err != nil {
		return err
	}
	return b.Bucket.Delete(ctx, key)
}
