package wire

import (
	"context"
	"io"
	"reflect"
)

// Stream is the Out type of an operation that is answered by [Backend.Download].
type Stream struct{}

// Streams reports whether the operation's reply is a byte stream.
func (o *Op) Streams() bool { return o.Out == reflect.TypeFor[Stream]() }

// Download makes one attempt at an operation whose reply is a byte stream.
func (t Typed[In, Out]) Download(ctx context.Context, b Backend, in *In, w io.Writer) error {
	return b.Download(ctx, Request{Op: t.Op, In: in}, w)
}

// The media types of streams.
const (
	BytesType = "application/octet-stream"
	TextType  = "text/plain; charset=utf-8"
)

// Announcer is a writer that wants to know what a download holds.
type Announcer interface {
	// Announce comes before the first byte. Size is -1 if it is not known.
	Announce(mediaType string, size int64)
}

// Announce tells w what is coming, if it is an [Announcer].
func Announce(w io.Writer, mediaType string, size int64) {
	if a, ok := w.(Announcer); ok {
		a.Announce(mediaType, size)
	}
}
