package httpapi

import (
	"net/http"
	"reflect"
	"strconv"

	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/httpwire"
	"github.com/logd/logd/internal/protocol/wire"
)

func serveOperation(op *wire.Op) func(*exchange) error {
	return func(x *exchange) error {
		in := reflect.New(op.In).Interface()
		if err := x.decode(in, x.body); err != nil {
			return err
		}
		out, err := x.call(wire.Request{Op: op, In: in})
		if err != nil {
			return err
		}
		return x.reply(out)
	}
}

// serveHealth says only that the process answers. It asks nothing of the node.
func serveHealth(x *exchange) error { return x.reply(&wire.Empty{}) }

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
	return httpwire.WriteReply(x.w, status, out, negotiate(x.r, httpwire.JSONType, httpwire.BinaryType) == httpwire.BinaryType)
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
		httpwire.Write(w, http.StatusOK, wire.BytesType, decoded.Value)
	}
}
