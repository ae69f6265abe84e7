package httpwire

import (
	"bytes"
	"encoding/hex"
	"errors"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

// The media types.
const (
	JSONType    = "application/json"
	ProblemType = "application/problem+json"
	// BinaryType is an encoded.Batch in a request, and a frame in a reply.
	BinaryType = "application/vnd.logd.binary"
)

// RequestIDHeader carries a wire.RequestID: its ID in hex, a slash, and its deadline in
// Unix milliseconds.
const RequestIDHeader = "Logd-Once"

// DecodeRequest fills the struct that in points to. Method and path are the route's,
// and vars holds the path's variables, still escaped. The result may alias body. An
// empty body means {}.
func DecodeRequest(in any, method, path string, vars map[string]string, query string, body []byte) error {
	v := reflect.ValueOf(in).Elem()
	layout := LayoutOf(v.Type(), method, path)
	if fault := decodePath(vars, v, layout.Path); fault != nil {
		return Refusal(fault)
	}
	if fault := decodeQuery(query, v, layout.Query); fault != nil {
		if indexOf(layout.Body, fault.Field) >= 0 {
			fault.Problem = "it belongs in the JSON body, not in the URL"
		}
		return Refusal(fault)
	}
	if len(bytes.TrimSpace(body)) == 0 {
		return nil
	}
	decoded := reflect.New(layout.bodyType)
	err := unmarshalRequest(body, decoded.Interface())
	if refusal, ok := errors.AsType[*api.Error](err); ok && !hasBody(method) {
		return validate.Invalid(refusal.Field, "a %s takes parameters in the URL, and no body", method)
	}
	for i, f := range layout.Body {
		v.FieldByIndex(f.Index).Set(decoded.Elem().Field(i))
	}
	return err
}

// encodeRequest returns the path and query of a request, and its body if it has one.
// net/http may still read the body after the call has returned, so the body shares no
// memory with in. The exception is a batch, whose data never changes.
func encodeRequest(op *wire.Op, in any) (target string, body []byte, mediaType string, err error) {
	if batch, ok := in.(*encoded.Batch); ok {
		return op.Path, batch.Data, BinaryType, nil
	}
	v := reflect.ValueOf(in).Elem()
	layout := LayoutOf(op.In, op.Method, op.Path)
	if target, err = encodePath(op.Path, v, layout.Path); err != nil {
		return "", nil, "", err
	}
	if hasBody(op.Method) {
		fields := reflect.New(layout.bodyType)
		for i, f := range layout.Body {
			fields.Elem().Field(i).Set(v.FieldByIndex(f.Index))
		}
		outline, records, err := marshalOutline(fields.Interface(), true)
		return target, insertRecords(outline, records), JSONType, err
	}
	if query := encodeQuery(v, layout.Query); query != "" {
		target += "?" + query
	}
	return target, nil, "", nil
}

func formatRequestID(request wire.RequestID) string {
	return hex.EncodeToString(request.ID[:]) + "/" + strconv.FormatInt(request.Deadline.UnixMilli(), 10)
}

// ParseRequestID reads the value of [RequestIDHeader], which may be empty.
func ParseRequestID(text string) (request wire.RequestID, _ error) {
	if text == "" {
		return request, nil
	}
	idText, deadlineText, _ := strings.Cut(text, "/")
	id, err1 := hex.DecodeString(idText)
	deadline, err2 := strconv.ParseInt(deadlineText, 10, 64)
	if err1 != nil || err2 != nil || len(id) != len(request.ID) {
		return request, validate.Invalid(RequestIDHeader, "%.80q is not 32 hex digits, a slash and a deadline in Unix milliseconds", text)
	}
	return wire.RequestID{ID: [16]byte(id), Deadline: time.UnixMilli(deadline)}, nil
}
