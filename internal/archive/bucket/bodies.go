package bucket

import (
	"context"
	"errors"
	"io"
)

type readCloser struct {
	io.Reader
	io.Closer
}

// errShortBody is neither of io's errors, which libraries take for the end of a body.
var errShortBody = errors.New("the object's content ended before its size")

// exactReader gives the next left bytes of a reader, or fails.
type exactReader struct {
	r    io.Reader
	left int64
}

func (e *exactReader) Read(p []byte) (int, error) {
	if e.left == 0 {
		return 0, io.EOF
	}
	n, err := e.r.Read(p[:min(int64(len(p)), e.left)])
	if e.left -= int64(n); e.left > 0 && (errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)) {
		err = errShortBody
	}
	return n, err
}

// readStart returns an object's first n bytes, or all of a shorter one.
func readStart(ctx context.Context, b Bucket, key string, n int64) ([]byte, error) {
	body, err := b.Get(ctx, key, 0, n)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}
