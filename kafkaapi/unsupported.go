package kafkaapi

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func init() { register(0, 1, (*request).refuseConsumerProtocol) }

// refuseConsumerProtocol is advertised only to be refused. If it were left out, librdkafka with
// group.protocol=consumer would wait for ever, and report nothing.
func (*request) refuseConsumerProtocol(*kmsg.ConsumerGroupHeartbeatRequest) (kmsg.Response, error) {
	err := refusal(kerr.UnsupportedVersion, "logd supports only the classic protocol of groups; set group.protocol=classic")
	return &kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: errorCode(err), ErrorMessage: errorMessage(err)}, nil
}

// refuseUnsupported answers an API or a version that was not advertised with UNSUPPORTED_VERSION.
// If no response can say so, it closes the connection, as Kafka does.
func (r *request) refuseUnsupported(req kmsg.Request, body []byte) error {
	if req.Key() == kmsg.ApiVersions.Int16() { // Every client can read version 0, and then asks again.
		resp := apiVersions()
		resp.ErrorCode = kerr.UnsupportedVersion.Code
		return r.reply(resp)
	}
	// Only a small request is decoded, since no limit here knows how much it can grow.
	if req.GetVersion() >= 0 && req.GetVersion() <= req.MaxVersion() && len(body) <= freeFrameBytes && req.ReadFrom(body) == nil {
		produce, _ := req.(*kmsg.ProduceRequest)
		refused := mirrored(req, kerr.UnsupportedVersion.Code)
		// The two are equal if the request names nothing, or its version has no place for an error.
		if (produce == nil || produce.Acks != 0) && !slices.Equal(refused.AppendTo(nil), mirrored(req, 0).AppendTo(nil)) {
			return r.reply(refused)
		}
	}
	return fmt.Errorf("%w: version %d of %s is not supported", errProtocol, req.GetVersion(), kmsg.NameForKey(req.Key()))
}

// mirrored returns a response that gives one code to a request, and to each item that it names.
func mirrored(req kmsg.Request, code int16) kmsg.Response {
	resp := req.ResponseKind()
	mirror(reflect.ValueOf(resp).Elem(), reflect.ValueOf(req).Elem(), code)
	return resp
}

// mirror fills a struct of a response from its counterpart in the request, which is a struct or a
// bare name or number. It relies on kmsg giving what a response repeats the same name there.
func mirror(out, in reflect.Value, code int16) {
	out.Addr().Interface().(interface{ Default() }).Default()
	for field, value := range out.Fields() {
		isList := field.Type.Kind() == reflect.Slice && field.Type.Elem().Kind() == reflect.Struct
		source := in
		if in.Kind() == reflect.Struct {
			source = in.FieldByName(field.Name)
		}
		if isList && (source.Kind() != reflect.Slice || source.Len() == 0) {
			source = firstList(in, field.Type.Elem())
		}
		switch {
		case field.Name == "ErrorCode":
			value.SetInt(int64(code))
		case !source.IsValid():
		case field.Name == "UnknownTags": // Their numbers mean something else in a response.
		case isList:
			value.Set(reflect.MakeSlice(field.Type, source.Len(), source.Len()))
			for i := range source.Len() {
				mirror(value.Index(i), source.Index(i), code)
			}
		case source.Type() == field.Type:
			if value.Set(source); in.Kind() != reflect.Struct {
				in = reflect.Value{} // It belongs in the first field of its type.
			}
		}
	}
}

// firstList returns the list of a request that results of this type answer under another name.
func firstList(in reflect.Value, result reflect.Type) (none reflect.Value) {
	if _, isResult := result.FieldByName("ErrorCode"); isResult && in.Kind() == reflect.Struct {
		for _, value := range in.Fields() {
			if value.Kind() == reflect.Slice && value.Len() > 0 {
				return value
			}
		}
	}
	return none
}
