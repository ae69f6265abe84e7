package bucket_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/logd/logd/internal/archive/bucket"
	"github.com/logd/logd/internal/archive/bucket/buckettest"
	"github.com/logd/logd/internal/testkit"
)

const chunk = 64 << 10

// onEachBucket runs a test on both backends, plain and encrypted.
func onEachBucket(t *testing.T, test func(*testing.T, bucket.Bucket)) {
	buckettest.OnEachBackend(t, func(t *testing.T, l buckettest.Location) {
		for name, keyFile := range map[string]string{"plain": "", "encrypted": buckettest.KeyFile(t)} {
			t.Run(name, func(t *testing.T) {
				test(t, buckettest.Location{URL: l.URL + "/" + name, Env: l.Env}.Open(t, keyFile))
			})
		}
	})
}

func noise(n int) []byte {
	data := make([]byte, n)
	testkit.Must(rand.NewChaCha8([32]byte{byte(n)}).Read(data))
	return data
}

func put(t *testing.T, b bucket.Bucket, key string, data []byte) {
	t.Helper()
	testkit.Check(t, b.Put(t.Context(), key, bytes.NewBuffer(data), int64(len(data))))
}

func get(t *testing.T, b bucket.Bucket, key string, offset, length int) ([]byte, error) {
	body, err := b.Get(t.Context(), key, int64(offset), int64(length))
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestEveryRangeReadsBackWhatWasPut(t *testing.T) {
	onEachBucket(t, func(t *testing.T, b bucket.Bucket) {
		for _, size := range []int{0, 1, chunk, chunk + 1, 3 * chunk} {
			data := noise(size)
			put(t, b, "h/object", data) // It replaces the last.
			for _, offset := range []int{0, 1, chunk - 1, chunk, size, size + 2*chunk} {
				for _, length := range []int{bucket.ToEnd, 0, 2, chunk, 4 * chunk} {
					want := data[min(offset, size):]
					if length != bucket.ToEnd {
						want = want[:min(length, len(want))]
					}
					if got, err := get(t, b, "h/object", offset, length); err != nil || !bytes.Equal(got, want) {
						t.Fatalf("%d bytes from %d of %d: got %d bytes and %v, want %d", length, offset, size, len(got), err, len(want))
					}
				}
			}
		}
	})
}

func TestAnObjectOfSeveralPartsIsWholeOrAbsent(t *testing.T) {
	onEachBucket(t, func(t *testing.T, b bucket.Bucket) {
		data := noise(17 << 20)
		for _, size := range []int{100, len(data)} {
			if b.Put(t.Context(), "h/object", bytes.NewBuffer(data[:size-1]), int64(size)) == nil {
				t.Fatalf("a body one byte short of %d was stored", size)
			}
			_, err := get(t, b, "h/object", 0, bucket.ToEnd)
			wantError(t, err, bucket.ErrNotFound)
		}
		put(t, b, "h/object", data)
		if got, err := get(t, b, "h/object", 0, bucket.ToEnd); err != nil || !bytes.Equal(got, data) {
			t.Fatalf("got %d bytes and %v", len(got), err)
		}
		for range 2 {
			testkit.Check(t, b.Delete(t.Context(), "h/object"))
		}
		_, err := get(t, b, "h/object", 2*chunk, 1)
		wantError(t, err, bucket.ErrNotFound)
	})
}

func keysOf(t *testing.T, b bucket.Bucket, prefix, after string) (keys []string) {
	t.Helper()
	objects, err := bucket.ListAll(t.Context(), b, prefix, after)
	testkit.Check(t, err)
	for _, o := range objects {
		keys = append(keys, o.Key)
	}
	return keys
}

func TestAListingHasEveryKeyInOrder(t *testing.T) {
	onEachBucket(t, func(t *testing.T, b bucket.Bucket) {
		keys := []string{"a/base/1", "a/log/1", "a/log/10", "a/log/2", "b/base/1", "b/cold/segment/1"}
		for _, key := range slices.Backward(keys) {
			put(t, b, key, []byte(key))
		}
		paged := buckettest.Wrap(b)
		paged.Set(buckettest.Always(buckettest.Fault{PageSize: 2}))
		for _, prefix := range []string{"", "a/", "a/log/", "a/log/1", "c/"} {
			for _, after := range []string{"", "a/log/1", "a/~", "z"} {
				want := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !strings.HasPrefix(key, prefix) || key <= after })
				if got := keysOf(t, paged, prefix, after); !slices.Equal(got, want) {
					t.Errorf("under %q after %q: got %q, want %q", prefix, after, got, want)
				}
			}
		}
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		_, _, err := b.List(ended, "", "")
		wantError(t, err, context.Canceled)
	})
}

func TestS3ListsPastItsFirstPage(t *testing.T) {
	t.Parallel()
	b := buckettest.S3(t).Open(t, "")
	var keys []string
	var puts errgroup.Group
	puts.SetLimit(8)
	for i := range 1010 {
		key := fmt.Sprintf("h/log/%05d", i)
		keys = append(keys, key)
		puts.Go(func() error { return b.Put(t.Context(), key, strings.NewReader(""), 0) })
	}
	testkit.Check(t, puts.Wait())
	if got := keysOf(t, b, "", ""); !slices.Equal(got, keys) {
		t.Fatalf("got %d keys, want %d", len(got), len(keys))
	}
}

func TestAnArchiveNeverMixesKeys(t *testing.T) {
	buckettest.OnEachBackend(t, func(t *testing.T, l buckettest.Location) {
		right, wrong := buckettest.KeyFile(t), buckettest.KeyFile(t)
		for i, c := range []struct{ written, given, want string }{
			{right, "", "is encrypted, and no key was given"},
			{right, wrong, "another key than the one in " + wrong},
			{"", right, "is not encrypted"},
		} {
			l := buckettest.Location{URL: fmt.Sprint(l.URL, "/", i), Env: l.Env}
			// It has seen the archive empty before the other wrote.
			b := l.Open(t, c.given)
			_, err := get(t, b, "h/object", 0, 1)
			wantError(t, err, bucket.ErrNotFound)
			put(t, l.Open(t, c.written), "h/object", []byte("text"))

			_, err = get(t, b, "h/object", 2, 1)
			for _, err := range []error{err, b.Put(t.Context(), "other/object", strings.NewReader("x"), 1), b.Delete(t.Context(), "h/object")} {
				wantError(t, err, bucket.ErrKey)
				testkit.WantText(t, err, c.want)
			}
			if keys := keysOf(t, b, "", ""); len(keys) != 1 {
				t.Fatalf("the archive holds %q", keys)
			}
		}
	})
}

func TestADirectoryMayHoldOtherFiles(t *testing.T) {
	t.Parallel()
	dir := bucket.Dir(t.TempDir())
	for _, key := range []string{"README", "a/base/1", "lost+found/1"} {
		put(t, dir, key, nil)
	}
	if got, want := keysOf(t, dir, "", ""), []string{"README", "a/base/1"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := keysOf(t, dir, "README/cold/", ""); got != nil {
		t.Errorf("a file holds %q", got)
	}
}
