package httpwire

import (
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/jsonform"
	"github.com/logd/logd/internal/protocol/wire"
)

// statuses has every code that this version knows, which the client needs too.
var statuses = map[api.Code]int{
	api.ErrInvalid:             http.StatusBadRequest,
	api.ErrPositionAhead:       http.StatusBadRequest,
	api.ErrUnauthenticated:     http.StatusUnauthorized,
	api.ErrForbidden:           http.StatusForbidden,
	api.ErrTopicNotFound:       http.StatusNotFound,
	api.ErrConsumerNotFound:    http.StatusNotFound,
	api.ErrKeyNotFound:         http.StatusNotFound,
	api.ErrRecordNotFound:      http.StatusNotFound,
	api.ErrConflict:            http.StatusConflict,
	api.ErrFenced:              http.StatusConflict,
	api.ErrCheckpointMoved:     http.StatusConflict,
	api.ErrWrongState:          http.StatusConflict,
	api.ErrSuperseded:          http.StatusConflict,
	api.ErrIdempotencyMismatch: http.StatusConflict,
	api.ErrHistoryMissing:      http.StatusGone,
	api.ErrHistoryDiverged:     http.StatusGone,
	api.ErrTooLarge:            http.StatusRequestEntityTooLarge,
	api.ErrOverloaded:          http.StatusTooManyRequests,
	api.ErrUnavailable:         http.StatusServiceUnavailable,
	api.ErrWaitTimeout:         http.StatusServiceUnavailable,
	api.ErrOutcomeUnknown:      http.StatusGatewayTimeout,
	api.ErrArchiveUnavailable:  http.StatusServiceUnavailable,
	api.ErrDiskFull:            http.StatusInsufficientStorage,
}

// Status returns the HTTP status that goes with a code.
func Status(code api.Code) int {
	if status, ok := statuses[code]; ok {
		return status
	}
	return http.StatusInternalServerError
}

// Codes lists every error code, sorted.
func Codes() []api.Code { return slices.Sorted(maps.Keys(statuses)) }

// CodeHeader repeats a problem document's code. A client needs it to tell a code from a
// later version of logd from a code that a proxy made up.
const CodeHeader = "Logd-Code"

// Problem is an RFC 9457 problem document. Its type is the default, about:blank.
type Problem struct {
	Title  string `json:"title"`  // The name of the HTTP status.
	Status int    `json:"status"` // The HTTP status.
	api.Error
	KeyBase64 *string `json:"key_base64,omitzero"` // The key, if it is empty or not UTF-8.
}

// AppendProblem appends the problem document for err, on one line.
func AppendProblem(dst []byte, status int, err *api.Error) []byte {
	p := Problem{Title: http.StatusText(status), Status: status, Error: *err}
	p.Key, p.KeyBase64 = jsonform.SplitKey(p.Key)
	text, _ := Marshal(&p) // Every field has a JSON form.
	return append(dst, text...)
}

// parseProblem returns nil unless data is a problem document from logd. The code says
// whether a write happened, so a proxy's document must not be mistaken for one.
func parseProblem(header http.Header, data []byte) error {
	var p Problem
	if json.Unmarshal(data, &p) != nil {
		return nil
	}
	p.Key, _ = jsonform.JoinKey(p.Key, p.KeyBase64) // The refusal stands without its key.
	switch {
	case statuses[p.Code] != 0:
		return &p.Error
	case p.Code != "" && header.Get(CodeHeader) == string(p.Code):
		return fmt.Errorf("%w (%w)", &p.Error, wire.ErrNewerCode)
	}
	return nil
}
