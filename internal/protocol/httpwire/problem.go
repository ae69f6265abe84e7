package httpwire

import (
	"fmt"
	"net/http"
	"reflect"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/jsonform"
	"github.com/logd/logd/internal/protocol/wire"
)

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
	api.ErrDiskFull:            http.StatusInsufficientStorage,
}

// Status returns the HTTP status that goes with a code.
func Status(code api.Code) int {
	if status, ok := statuses[code]; ok {
		return status
	}
	return http.StatusInternalServerError
}

// codeHeader repeats a problem document's code. By it a client tells a code that is
// newer than itself from one of a proxy's.
const codeHeader = "Logd-Code"

// problem is an RFC 9457 document. Its type is the default, about:blank.
type problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	api.Error
}

// AppendProblem appends the problem document for err, on one line.
func AppendProblem(dst []byte, status int, err *api.Error) []byte {
	e := encoder{buf: dst}
	e.value(reflect.ValueOf(problem{Title: http.StatusText(status), Status: status, Error: *err}))
	return e.buf
}

// WriteProblem sends the problem document for err.
func WriteProblem(w http.ResponseWriter, status int, err *api.Error) {
	switch err.Code {
	case api.ErrOverloaded, api.ErrUnavailable:
		w.Header().Set("Retry-After", "1")
	case api.ErrUnauthenticated:
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.Header().Set(codeHeader, string(err.Code))
	Write(w, status, ProblemType, append(AppendProblem(nil, status, err), '\n'))
}

// parseProblem returns nil unless data is a problem document of logd's. Its code
// says whether a write happened, so a proxy's document must not pass for one.
func parseProblem(header http.Header, data []byte) error {
	var p problem
	d := decoder{r: jsonform.NewReader(data), reply: true}
	switch {
	case d.finish(d.value(reflect.ValueOf(&p).Elem())) != nil:
	case statuses[p.Code] != 0:
		return &p.Error
	case p.Code != "" && header.Get(codeHeader) == string(p.Code):
		return fmt.Errorf("%w (%w)", &p.Error, wire.ErrNewerCode)
	}
	return nil
}
