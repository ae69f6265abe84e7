package encoded

import (
	"encoding/binary"
	"iter"
	"slices"
	"time"

	"github.com/logd/logd/api"
)

// Body is the part of a record that its producer supplies, encoded: a byte of flags, the fields
// that the flags name in the order below, then the value. It is part of the data format.
type Body []byte

const (
	hasKey       = 1 << iota // bytes
	hasType                  // bytes
	hasEventTime             // Unix seconds, nanoseconds
	hasTags                  // bytes, holding each tag as bytes
	hasHeaders               // bytes, holding names and values as bytes, sorted by name
	isJSON
	isTombstone
	// hasExtension is bytes, for the fields that format 1 lacks. See extension.go.
	hasExtension
)

// NewBody encodes a draft.
func NewBody(d *api.Draft) Body { return append(appendBodyHead(nil, d), d.Value...) }

// appendBodyHead appends all of d's body but the value.
func appendBodyHead(dst []byte, d *api.Draft) []byte {
	at := len(dst)
	dst = append(dst, 0)
	var flags byte
	if d.Key != "" {
		flags |= hasKey
		dst = AppendBytes(dst, d.Key)
	}
	if d.Type != "" {
		flags |= hasType
		dst = AppendBytes(dst, d.Type)
	}
	if !d.EventTime.IsZero() {
		flags |= hasEventTime
		dst = binary.AppendVarint(dst, d.EventTime.Unix())
		dst = binary.AppendUvarint(dst, uint64(d.EventTime.Nanosecond()))
	}
	if len(d.Tags) > 0 {
		flags |= hasTags
		var list []byte
		for _, tag := range d.Tags {
			list = AppendBytes(list, tag)
		}
		dst = AppendBytes(dst, list)
	}
	if len(d.Headers)+len(d.HeaderList) > 0 {
		headers, extension := encodeHeaders(d.Headers, d.HeaderList)
		if headers != nil {
			flags |= hasHeaders
			dst = AppendBytes(dst, headers)
		}
		if extension != nil {
			flags |= hasExtension
			dst = AppendBytes(dst, extension)
		}
	}
	if d.JSON {
		flags |= isJSON
	}
	if d.Tombstone {
		flags |= isTombstone
	}
	dst[at] = flags
	return dst
}

// Fields is a parsed [Body], whose bytes it aliases.
type Fields struct {
	// Key is empty if the record has none. The empty key is stored as [api.EmptyKey].
	Key, Type, Value []byte
	// EventTime is zero if the record has none.
	EventTime       time.Time
	JSON, Tombstone bool

	tags, headers, extension []byte
	// extensionBytes is the size of the extension with its length, which a writer may have padded.
	extensionBytes int
}

// Parse fills f, and reports whether b is well formed. It does not look inside
// the tags, the headers or the value.
func (b Body) Parse(f *Fields) bool {
	*f = Fields{}
	if len(b) == 0 {
		return false
	}
	flags, rest, ok := b[0], []byte(b[1:]), true
	f.JSON, f.Tombstone = flags&isJSON != 0, flags&isTombstone != 0
	if flags&hasKey != 0 {
		f.Key, rest, ok = cutBytes(rest)
	}
	if flags&hasType != 0 {
		f.Type, rest, ok = cutBytes(rest) // If the key was malformed, rest is nil and this fails too.
	}
	if flags&(hasEventTime|hasTags|hasHeaders|hasExtension) == 0 { // Most records avoid the slower Decoder.
		f.Value = slices.Clip(rest)
		return ok
	}
	d := Decoder{Rest: rest, Bad: !ok}
	if flags&hasEventTime != 0 {
		seconds, nanos := d.Int(), d.Uint()
		if nanos >= uint64(time.Second) {
			return false
		}
		f.EventTime = time.Unix(seconds, int64(nanos)).UTC()
	}
	if flags&hasTags != 0 {
		f.tags = d.Bytes()
	}
	if flags&hasHeaders != 0 {
		f.headers = d.Bytes()
	}
	if flags&hasExtension != 0 {
		before := len(d.Rest)
		f.extension = d.Bytes()
		f.extensionBytes = before - len(d.Rest)
	}
	f.Value = slices.Clip(d.Rest)
	return !d.Bad
}

// HasTags reports whether the record has any tag.
func (f *Fields) HasTags() bool { return len(f.tags) > 0 }

// HasHeaders reports whether the record has any text header.
func (f *Fields) HasHeaders() bool { return len(f.headers) > 0 }

// Tags yields the tags in the order given.
func (f *Fields) Tags() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for d := (Decoder{Rest: f.tags}); len(d.Rest) > 0; {
			if tag := d.Bytes(); d.Bad || !yield(tag) {
				return
			}
		}
	}
}

// Headers yields the names and values of the text headers, sorted by name.
func (f *Fields) Headers() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for d := (Decoder{Rest: f.headers}); len(d.Rest) > 0; {
			if name, value := d.Bytes(), d.Bytes(); d.Bad || !yield(name, value) {
				return
			}
		}
	}
}
