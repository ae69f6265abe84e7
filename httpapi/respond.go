package httpapi

import (
	"net/http"
	"reflect"
	"strconv"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/httpwire"
	"github.com/logd/logd/internal/protocol/wire"
)

func serveOperation(x *exchange) error {
	in := reflect.New(x.op.In).Interface()
	if err := x.decode(in, x.body); err != nil {
		return err
	}
	out, err := x.call(wire.Request{Op: x.op, In: in})
	if err != nil {
		return err
	}
	return x.reply(out)
}

// serveHealth says only that the process answers. It asks nothing of the node.
func serveHealth(x *exchange) error { return x.reply(&wire.Empty{}) }

// reply sends out in the media type that the request accepts. If it fails, it has sent nothing.
func (x *exchange) reply(out any) error {
	x.startWriting()
	status := http.StatusOK
	switch out := out.(type) {
	case *wire.PutTopicReply:
		status = createdOrOK(out.Created)
	case *wire.DeclareReply:
		status = createdOrOK(out.Created)
	case *encoded.Record:
		if negotiate(x.r, httpwire.JSONType, httpwire.BinaryType, wire.BytesType) == wire.BytesType {
			writeValue(x.w, out)
			return nil
		}
	}
	if negotiate(x.r, httpwire.JSONType, httpwire.BinaryType) == httpwire.BinaryType {
		frame, err := httpwire.EncodeFrame(out)
		// After a failed write, HTTP/2 may still be reading the frame.
		if err == nil && write(x.w, status, httpwire.BinaryType, frame...) {
			recycle(out)
		}
		return err
	}
	text, err := httpwire.Marshal(out)
	if recycle(out); err == nil {
		write(x.w, status, httpwire.JSONType, append(text, '\n'))
	}
	return err
}

// recycle lets a later page reuse the memory of a reply's records.
func recycle(out any) {
	switch out := out.(type) {
	case *wire.Page:
		out.Records.Recycle()
	case *wire.PollReply:
		out.Records.Recycle()
	}
}

// write sends a complete reply, whose body is the pieces in order. It returns false if the
// connection has closed, which is no error, since nobody is left to tell.
func write(w http.ResponseWriter, status int, mediaType string, pieces ...[]byte) (sent bool) {
	size := 0
	for _, piece := range pieces {
		size += len(piece)
	}
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("Content-Length", strconv.Itoa(size))
	w.WriteHeader(status)
	for _, piece := range pieces {
		if _, err := w.Write(piece); err != nil {
			return false
		}
	}
	return true
}

func writeProblem(w http.ResponseWriter, status int, err *api.Error) {
	switch err.Code {
	case api.ErrOverloaded, api.ErrUnavailable, api.ErrArchiveUnavailable:
		w.Header().Set("Retry-After", "1")
	case api.ErrUnauthenticated:
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.Header().Set(httpwire.CodeHeader, string(err.Code))
	write(w, status, httpwire.ProblemType, append(httpwire.AppendProblem(nil, status, err), '\n'))
}

func createdOrOK(created bool) int {
	if created {
		return http.StatusCreated
	}
	return http.StatusOK
}

// writeValue sends a record's exact value. A tombstone, unlike an empty value,
// has no content.
func writeValue(w http.ResponseWriter, r *encoded.Record) {
	w.Header().Set("Logd-Position", strconv.FormatUint(uint64(r.Position), 10))
	if decoded := r.Decode(); decoded.Tombstone {
		w.WriteHeader(http.StatusNoContent)
	} else {
		write(w, http.StatusOK, wire.BytesType, decoded.Value)
	}
}
