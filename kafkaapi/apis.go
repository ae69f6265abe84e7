package kafkaapi

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// handler answers the versions of one API from minVersion through maxVersion.
type handler struct {
	minVersion, maxVersion int16
	answer                 func(*request, kmsg.Request) (kmsg.Response, error)
}

// handlers is filled by the init function of each API's file.
var handlers = map[int16]handler{}

// register adds an API. Its response is sent, in the request's version, unless it is nil. An error
// then closes the connection, and is logged if it wraps errProtocol.
func register[Request kmsg.Request](minVersion, maxVersion int16, answer func(*request, Request) (kmsg.Response, error)) {
	var none Request
	handlers[none.Key()] = handler{minVersion, maxVersion, func(r *request, req kmsg.Request) (kmsg.Response, error) {
		return answer(r, req.(Request))
	}}
}

func handlerOf(req kmsg.Request) (handler, bool) {
	h, ok := handlers[req.Key()]
	return h, ok && h.minVersion <= req.GetVersion() && req.GetVersion() <= h.maxVersion
}

func init() {
	register(0, 3, func(*request, *kmsg.ApiVersionsRequest) (kmsg.Response, error) { return apiVersions(), nil })
}

func apiVersions() *kmsg.ApiVersionsResponse {
	resp := kmsg.NewPtrApiVersionsResponse()
	for _, key := range slices.Sorted(maps.Keys(handlers)) {
		resp.ApiKeys = append(resp.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key, MinVersion: handlers[key].minVersion, MaxVersion: handlers[key].maxVersion})
	}
	return resp
}

// refuseUnsupported answers an API or a version that was not advertised. If the response has no
// place for an error of the whole request, it closes the connection, as Kafka does.
func (r *request) refuseUnsupported(req kmsg.Request) error {
	if req.Key() == kmsg.ApiVersions.Int16() { // Every client can read version 0, and then asks again.
		resp := apiVersions()
		resp.ErrorCode = kerr.UnsupportedVersion.Code
		return r.reply(resp)
	}
	resp := req.ResponseKind()
	if code := reflect.ValueOf(resp).Elem().FieldByName("ErrorCode"); code.IsValid() && req.GetVersion() >= 0 && req.GetVersion() <= req.MaxVersion() {
		success := resp.AppendTo(nil)
		if code.SetInt(int64(kerr.UnsupportedVersion.Code)); !slices.Equal(success, resp.AppendTo(nil)) { // Some versions lack the field.
			return r.reply(resp)
		}
	}
	return fmt.Errorf("%w: version %d of %s is not supported", errProtocol, req.GetVersion(), kmsg.NameForKey(req.Key()))
}
