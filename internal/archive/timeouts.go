package archive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/logd/logd/internal/archive/bucket"
)

// impatient is a bucket whose requests end once they have stalled. An upload may take any time
// while its body is being read.
type impatient struct{ bucket.Bucket }

var errStalled = fmt.Errorf("the bucket did not answer for %v", stallTimeout)

func (b impatient) Put(ctx context.Context, key string, body io.Reader, size int64) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(stallTimeout, func() { cancel(errStalled) })
	defer timer.Stop()
	err := b.Bucket.Put(ctx, key, progressReader{body, timer}, size)
	if err != nil && errors.Is(context.Cause(ctx), errStalled) {
		return errStalled
	}
	return err
}

type progressReader struct {
	io.Reader
	timer *time.Timer
}

func (r progressReader) Read(p []byte) (int, error) {
	r.timer.Reset(stallTimeout)
	return r.Reader.Read(p)
}

func (b impatient) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, stallTimeout, errStalled)
	body, err := b.Bucket.Get(ctx, key, offset, length)
	if err != nil {
		cancel()
		return nil, err
	}
	return cancelOnClose{body, cancel}, nil
}

type cancelOnClose struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (c cancelOnClose) Close() error {
	defer c.cancel()
	return c.ReadCloser.Close()
}

func (b impatient) List(ctx context.Context, prefix, after string) ([]bucket.Object, bool, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, stallTimeout, errStalled)
	defer cancel()
	return b.Bucket.List(ctx, prefix, after)
}

func (b impatient) Delete(ctx context.Context, key string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, stallTimeout, errStalled)
	defer cancel()
	return b.Bucket.Delete(ctx, key)
}
