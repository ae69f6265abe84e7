package encoded

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/validate"
)

// A body's extension is a sequence of fields, each a number and bytes. A reader skips the numbers
// that it does not know, and a program of format 1 skips them all.
const (
	// extensionHeaders is the list of headers, if the body's text headers do not say it all.
	extensionHeaders = 1
	// extensionOffset is the record's offset. It is added to a reply, and never stored.
	extensionOffset = 2
)

// Each entry of the list of headers starts with one of these numbers.
const (
	headerNull   = iota // a name follows
	headerInline        // a name and a value follow
	headerText          // plus n: the body's text header number n, so that it is not stored twice
)

// extensionField returns a field of the extension, or nil.
func (f *Fields) extensionField(number uint64) []byte {
	for d := (Decoder{Rest: f.extension}); len(d.Rest) > 0; {
		if n, field := d.Uint(), d.Bytes(); n == number {
			return field
		}
	}
	return nil
}

// textHeaders returns the headers that a map holds faithfully: those that are text, and have a
// name of their own.
func textHeaders(list []api.Header) map[string]string {
	uses := make(map[string]int, len(list))
	for _, h := range list {
		uses[h.Name]++
	}
	text := map[string]string{}
	for _, h := range list {
		if uses[h.Name] == 1 && h.Name != "" && h.Value != nil && utf8.ValidString(h.Name) && utf8.Valid(h.Value) {
			text[h.Name] = string(h.Value)
		}
	}
	return text
}

// encodeHeaders returns a body's text headers, and its extension. The extension is nil unless the
// list says more than the text headers do, so equal headers have one encoding. If text is given
// and is not that of the list, [Fields.checkExtension] refuses the result.
func encodeHeaders(text map[string]string, list []api.Header) (headers, extension []byte) {
	agree := true
	if len(list) > 0 {
		ofList := textHeaders(list)
		if agree = len(text) == 0 || maps.Equal(text, ofList); agree {
			text = ofList
		}
	}
	names := slices.Sorted(maps.Keys(text))
	for _, name := range names {
		headers = AppendBytes(AppendBytes(headers, name), text[name])
	}
	if len(list) == 0 || agree && slices.EqualFunc(names, list, func(name string, h api.Header) bool { return name == h.Name }) {
		return headers, nil
	}
	var entries []byte
	for _, h := range list {
		if i, isText := slices.BinarySearch(names, h.Name); isText && agree {
			entries = binary.AppendUvarint(entries, uint64(headerText+i))
		} else if h.Value == nil {
			entries = AppendBytes(append(entries, headerNull), h.Name)
		} else {
			entries = AppendBytes(AppendBytes(append(entries, headerInline), h.Name), h.Value)
		}
	}
	return headers, AppendBytes([]byte{extensionHeaders}, entries)
}

// headerList returns all the headers in order, or nil if [Fields.Headers] yields just that. It
// stops early once the list is over the limit on headers, and returns the size that it reached.
func (f *Fields) headerList() (list []api.Header, size int) {
	d := Decoder{Rest: f.extensionField(extensionHeaders)}
	if len(d.Rest) == 0 {
		return nil, 0
	}
	var text []api.Header
	for name, value := range f.Headers() {
		text = append(text, api.Header{Name: string(name), Value: value})
	}
	for len(d.Rest) > 0 && size <= api.MaxHeaderBytes {
		var h api.Header
		switch kind := d.Uint(); {
		case kind == headerNull:
			h.Name = string(d.Bytes())
		case kind == headerInline:
			h.Name, h.Value = string(d.Bytes()), d.Bytes()
		case kind-headerText < uint64(len(text)):
			h = text[kind-headerText]
		}
		list, size = append(list, h), size+max(len(h.Name)+len(h.Value), 1)
	}
	return list, size
}

// checkExtension accepts only what [encodeHeaders] makes of a list. It returns the size of all
// the headers.
func (f *Fields) checkExtension() (int, *api.Error) {
	list, size := f.headerList()
	if list == nil {
		return 0, errMalformedBody()
	}
	if size > api.MaxHeaderBytes {
		return 0, validate.TooLarge("header_list", size, api.MaxHeaderBytes, "bytes")
	}
	if headers, extension := encodeHeaders(nil, list); !bytes.Equal(headers, f.headers) || !bytes.Equal(extension, f.extension) {
		return 0, validate.Invalid("headers", "they are not those of header_list; leave them out, and put every header in the list")
	}
	return size, nil
}

// AppendWithOffset appends a copy of the body that also holds its record's offset.
func (b Body) AppendWithOffset(dst []byte, offset int64) Body {
	var f Fields
	b.Parse(&f)
	var scratch [binary.MaxVarintLen64]byte
	head := b[1 : len(b)-len(f.Value)-f.extensionBytes]
	number := binary.AppendUvarint(scratch[:0], uint64(offset))
	dst = append(append(dst, b[0]|hasExtension), head...)
	dst = append(binary.AppendUvarint(dst, uint64(len(f.extension)+2+len(number))), f.extension...)
	return append(AppendBytes(append(dst, extensionOffset), number), f.Value...)
}

// decodeExtension fills in the fields of a record that its extension holds.
func (f *Fields) decodeExtension(out *api.Record) {
	out.HeaderList, _ = f.headerList()
	if offset, n := binary.Uvarint(f.extensionField(extensionOffset)); n > 0 {
		out.Offset = new(int64(offset))
	}
}
