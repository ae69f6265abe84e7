package httpwire

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/logd/logd/internal/jsonform"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

// The media types.
const (
	JSONType    = "application/json"
	ProblemType = "application/problem+json"
	// BinaryType is a encoded.Batch in a request, and a frame in a reply.
	BinaryType = "application/vnd.logd.binary"
)

// OnceHeader carries a wire.RequestID: its ID in hex, a slash, and its deadline in
// Unix milliseconds.
const OnceHeader = "Logd-Once"

func hasBody(method string) bool { return method != http.MethodGet && method != http.MethodDelete }

// DecodeRequest fills the struct that in points to. Method and path are the
// route's, and vars holds the path's variables, still escaped. The result may
// alias body. An empty body stands for {}.
func DecodeRequest(in any, method, path string, vars map[string]string, query string, body []byte) error {
	v := reflect.ValueOf(in).Elem()
	inPath, rest := splitFields(v.Type(), path)
	if fault := decodePath(vars, v, inPath); fault != nil {
		return Refusal(fault)
	}
	inQuery, inBody := rest, fieldList(nil)
	if hasBody(method) {
		inQuery, inBody = nil, rest
	}
	if fault := decodeQuery(query, v, inQuery); fault != nil {
		if inBody.find(fault.Field) >= 0 {
			fault.Problem = "it belongs in the JSON body, not in the URL"
		}
		return Refusal(fault)
	}
	if len(bytes.TrimSpace(body)) == 0 {
		return nil
	}
	d := decoder{r: jsonform.NewReader(body)}
	fault := d.object(v, inBody)
	if fault != nil && !hasBody(method) {
		fault.Problem = fmt.Sprintf("a %s takes parameters in the URL, and no body", method)
	}
	return d.finish(fault)
}

// encodeRequest returns the path and query of a request, and its body if it has
// one. net/http may read the body after a call returns, so it shares nothing with in
// but the data of a batch, which never changes.
func encodeRequest(op *wire.Op, in any) (target string, body []byte, mediaType string, err error) {
	if batch, ok := in.(*encoded.Batch); ok {
		return op.Path, batch.Data, BinaryType, nil
	}
	v := reflect.ValueOf(in).Elem()
	inPath, rest := splitFields(op.In, op.Path)
	if target, err = encodePath(op.Path, v, inPath); err != nil {
		return "", nil, "", err
	}
	if hasBody(op.Method) {
		e := encoder{exact: true}
		e.object(v, rest)
		return target, e.buf, JSONType, e.err
	}
	if query := encodeQuery(v, rest); query != "" {
		target += "?" + query
	}
	return target, nil, "", nil
}

func formatOnce(once wire.RequestID) string {
	return hex.EncodeToString(once.ID[:]) + "/" + strconv.FormatInt(once.Deadline.UnixMilli(), 10)
}

// ParseOnce reads the value of [OnceHeader], which may be empty.
func ParseOnce(text string) (once wire.RequestID, _ error) {
	if text == "" {
		return once, nil
	}
	idText, deadlineText, _ := strings.Cut(text, "/")
	id, err1 := hex.DecodeString(idText)
	deadline, err2 := strconv.ParseInt(deadlineText, 10, 64)
	if err1 != nil || err2 != nil || len(id) != len(once.ID) {
		return once, validate.Invalid(OnceHeader, "%.80q is not 32 hex digits, a slash and a deadline in Unix milliseconds", text)
	}
	return wire.RequestID{ID: [16]byte(id), Deadline: time.UnixMilli(deadline)}, nil
}
