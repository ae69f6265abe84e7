package cold

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"sync"
	"testing"

	"github.com/cespare/xxhash/v2"
	"github.com/minio/minlz"

	"github.com/logd/logd/internal/archive/bucket"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/log"
)

// sameObject is a bucket that has one object under every key.
type sameObject struct {
	bucket.Bucket
	object []byte
}

func (b sameObject) Get(context.Context, string, int64, int64) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(b.object)), nil
}

func TestTheCacheIsBoundedAndKeepsWhatWasUsedLast(t *testing.T) {
	const size = 4 << 20
	object := testkit.Must(minlz.AppendEncoded([]byte{1}, encoded.AppendBytes([]byte{1}, make([]byte, size)), minlz.LevelFastest))
	segment := func(n int) log.Segment {
		return log.Segment{Through: 1, Records: 1, Object: fmt.Sprint(n), Checksum: xxhash.Sum64(object)}
	}
	var downloads sync.WaitGroup
	defer downloads.Wait()
	c := NewCache(sameObject{object: object}, func(work func(context.Context)) bool {
		downloads.Go(func() { work(t.Context()) })
		return true
	})
	const count = 2 * cacheBytes / size
	for n := range count {
		testkit.Must(c.fetch(t.Context(), segment(n)))
		if c.cached(segment(0)) == nil || c.Figures().Bytes > cacheBytes {
			t.Fatalf("after %d segments it holds %d bytes, or has lost the one in use", n+1, c.Figures().Bytes)
		}
	}
	if c.cached(segment(1)) != nil || c.Figures().Fetches != count {
		t.Errorf("it holds the oldest segment, or fetched one twice: %+v", c.Figures())
	}
}
