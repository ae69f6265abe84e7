package kafkaapi

import (
	"bytes"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kerr"
)

// The codecs, as a batch's attributes number them.
const (
	codecNone = iota
	codecGzip
	codecSnappy
	codecLZ4
	codecZstd
)

// decompressor keeps the codecs' state and a buffer between batches. The zero value is ready.
type decompressor struct {
	buffer []byte
	gzip   gzip.Reader
	lz4    *lz4.Reader
	zstd   *zstd.Decoder
}

var errBatchTooLarge = refusal(kerr.MessageTooLarge, "a batch may have up to %d bytes before compression; send smaller ones", maxBatchBytes)

// decompress returns at most maxBatchBytes, which are valid until the next call.
func (d *decompressor) decompress(codec int16, data []byte) (out []byte, err error) {
	switch codec {
	case codecNone:
		out = data
	case codecGzip:
		if err = d.gzip.Reset(bytes.NewReader(data)); err == nil {
			out, err = d.readAll(&d.gzip)
		}
	case codecSnappy:
		out, err = d.decodeSnappy(data)
	case codecLZ4:
		if d.lz4 == nil {
			d.lz4 = lz4.NewReader(nil)
		}
		d.lz4.Reset(bytes.NewReader(data))
		out, err = d.readAll(d.lz4)
	case codecZstd:
		out, err = d.decodeZstd(data)
	default:
		return nil, refusal(kerr.UnsupportedCompressionType, "there is no codec %d", codec)
	}
	switch {
	case len(out) > maxBatchBytes, errors.Is(err, xerial.ErrDstTooSmall), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return nil, errBatchTooLarge
	case err != nil:
		return nil, errInvalidRecord("the batch cannot be decompressed: %v", err)
	}
	return out, nil
}

func (d *decompressor) readAll(r io.Reader) ([]byte, error) {
	out := bytes.NewBuffer(d.buffer[:0])
	_, err := out.ReadFrom(io.LimitReader(r, maxBatchBytes+1))
	d.buffer = out.Bytes()
	return d.buffer, err
}

// decodeSnappy accepts a plain block, or the framing of Java's library.
func (d *decompressor) decodeSnappy(data []byte) ([]byte, error) {
	for {
		out, err := xerial.DecodeCapped(d.buffer, data)
		if !errors.Is(err, xerial.ErrDstTooSmall) || cap(d.buffer) >= maxBatchBytes {
			return out, err
		}
		d.buffer = make([]byte, 0, min(max(4*cap(d.buffer), 1<<20), maxBatchBytes))
	}
}

func (d *decompressor) decodeZstd(data []byte) (out []byte, err error) {
	if d.zstd == nil { // With a concurrency of 1 it starts no goroutine, and needs no Close.
		if d.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxBatchBytes)); err != nil {
			return nil, err
		}
	}
	if out, err = d.zstd.DecodeAll(data, d.buffer[:0]); err == nil {
		d.buffer = out
	}
	return out, err
}
