package httpwire

import (
	"encoding/binary"
	"errors"
	"net/http"
	"reflect"
	"strconv"

	"github.com/logd/logd/internal/jsonform"
	"github.com/logd/logd/internal/protocol/encoded"
)

// A frame is a reply in [BinaryType]: this byte, then parts, each with its length.
// The first part is the reply as JSON, where a number stands in for each record
// or list of records. It counts, from 0, the parts that follow, which are
// encoded.Records as the engine read them. The reply to a batch has no parts: the byte is
// followed by its encoded outcomes.
const frameVersion = 1

// WriteReply sends out as a frame, or else as JSON. It fails before it has sent
// anything or not at all: a reader that has gone is nobody's error.
func WriteReply(w http.ResponseWriter, status int, out any, framed bool) error {
	if outcomes, ok := out.(*encoded.Outcomes); ok && framed {
		frame, err := encoded.AppendOutcomes([]byte{frameVersion}, outcomes)
		if err == nil {
			Write(w, status, BinaryType, frame)
		}
		return err
	}
	e := encoder{framed: framed}
	if e.value(reflect.ValueOf(out)); e.err != nil {
		return e.err
	}
	if !framed {
		Write(w, status, JSONType, append(e.buf, '\n'))
		return nil
	}
	pieces := [][]byte{binary.AppendUvarint([]byte{frameVersion}, uint64(len(e.buf))), e.buf}
	for _, side := range e.sides {
		pieces = append(pieces, binary.AppendUvarint(nil, uint64(len(side))), side)
	}
	Write(w, status, BinaryType, pieces...)
	return nil
}

// Write sends a whole reply, whose body is the pieces joined.
func Write(w http.ResponseWriter, status int, mediaType string, pieces ...[]byte) {
	size := 0
	for _, piece := range pieces {
		size += len(piece)
	}
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("Content-Length", strconv.Itoa(size))
	w.WriteHeader(status)
	for _, piece := range pieces {
		if _, err := w.Write(piece); err != nil {
			return
		}
	}
}

// decodeFrame fills out, whose records then alias the frame.
func decodeFrame(frame []byte, out any) error {
	if len(frame) == 0 || frame[0] != frameVersion {
		return errors.New("it is in an unknown version of the binary encoding")
	}
	if outcomes, ok := out.(*encoded.Outcomes); ok {
		parsed, err := encoded.ParseOutcomes(frame[1:])
		if err == nil {
			*outcomes = *parsed
		}
		return err
	}
	parts := encoded.Decoder{Rest: frame[1:]}
	d := decoder{r: jsonform.NewReader(parts.Bytes()), reply: true}
	for len(parts.Rest) > 0 && len(d.sides) <= maxFrameSides {
		d.sides = append(d.sides, parts.Bytes())
	}
	if !parts.Done() {
		return errors.New("it is cut short or malformed")
	}
	if err := d.finish(d.value(reflect.ValueOf(out).Elem())); err != nil {
		return errors.New(err.Error()) // The fault is not the caller's, so it loses its code.
	}
	return nil
}

// maxFrameSides is well above the records of a page, each of which may be a part.
const maxFrameSides = 1 << 16
