package cold

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"github.com/logd/logd/internal/archive/bucket"
	"github.com/logd/logd/log"
)

// download reads and checks a segment.
func download(ctx context.Context, b bucket.Bucket, s log.Segment) (*log.SegmentData, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	object, err := bucket.ReadAll(ctx, b, s.Object, log.MaxSegmentBytes)
	if err != nil {
		return nil, fmt.Errorf("fetch %s: %w", s.Object, err)
	}
	return s.Decode(object)
}

func put(ctx context.Context, b bucket.Bucket, key string, object []byte) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := b.Put(ctx, key, bytes.NewReader(object), int64(len(object))); err != nil {
		return fmt.Errorf("upload %s: %w", key, err)
	}
	return nil
}

func remove(ctx context.Context, b bucket.Bucket, key string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := b.Delete(ctx, key); err != nil {
		return fmt.Errorf("delete %s: %w", key, err)
	}
	return nil
}

// putNote stores a note, which is a list of other objects' keys.
func putNote(ctx context.Context, b bucket.Bucket, note string, keys []string) error {
	return put(ctx, b, note, []byte(strings.Join(keys, "\n")))
}

func readNote(ctx context.Context, b bucket.Bucket, note string) (keys []string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	text, err := bucket.ReadAll(ctx, b, note, maxNoteBytes)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", note, err)
	}
	return strings.Fields(string(text)), nil
}
