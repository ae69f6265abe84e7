package kafkaapi

import (
	"maps"
	"slices"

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
