package httpapi

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/jsonform"
)

const (
	cloudEventType      = "application/cloudevents+json"
	cloudEventBatchType = "application/cloudevents-batch+json"
	attributePrefix     = "ce-"
	contentTypeName     = "datacontenttype"
)

var requiredAttributes = []string{"specversion", "id", "source", "type"}

// attributes holds a CloudEvent's attributes by name. Each mode only collects these and the data,
// so an event becomes the same record in every mode.
type attributes map[string]string

// fill sets every field of d but its value. The key is the partitionkey, or else the subject. An
// attribute without a field of its own becomes a header, named as in binary mode.
func (a attributes) fill(d *api.Draft) *jsonform.Error {
	for _, name := range requiredAttributes {
		if a[name] == "" {
			return jsonform.Errorf("a CloudEvent needs this attribute").In(name)
		}
	}
	if version := a["specversion"]; version != "1.0" {
		return jsonform.Errorf("%.20q is not supported; send CloudEvents 1.0", version).In("specversion")
	}
	d.Key, d.Type, d.Headers = cmp.Or(a["partitionkey"], a["subject"]), a["type"], make(map[string]string, len(a))
	for _, name := range slices.Sorted(maps.Keys(a)) {
		switch name {
		case "specversion", "type":
		case "time":
			var fault *jsonform.Error
			if d.EventTime, fault = jsonform.ParseTime(a[name]); fault != nil {
				return fault.In(name)
			}
		case contentTypeName:
			d.Headers["content-type"] = a[name]
		default:
			if name == "" || strings.ContainsFunc(name, func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') }) {
				return jsonform.Errorf("a CloudEvent's attributes are named with lower-case letters and digits").In(name)
			}
			d.Headers[attributePrefix+name] = a[name]
		}
	}
	return nil
}

func (a attributes) isJSON() bool {
	media := mediaType(a[contentTypeName])
	return strings.HasSuffix(media, "/json") || strings.HasSuffix(media, "+json")
}

func hasEventHeaders(h http.Header) bool {
	return len(h["Ce-Specversion"])+len(h["Ce-Id"])+len(h["Ce-Source"])+len(h["Ce-Type"]) > 0
}

func readBinaryEvent(h http.Header, body []byte) (api.Draft, *jsonform.Error) {
	a := attributes{}
	for header, values := range h {
		name, ok := strings.CutPrefix(strings.ToLower(header), attributePrefix)
		if !ok {
			continue
		}
		if len(values) > 1 {
			return api.Draft{}, jsonform.Repeated().In(name)
		}
		if a[name] = decodeAttribute(values[0]); !utf8.ValidString(a[name]) {
			return api.Draft{}, jsonform.Errorf("%.80q is not UTF-8 once it is percent-decoded; send a percent sign as %%25", values[0]).In(name)
		}
	}
	if contentType := h.Get("Content-Type"); contentType != "" {
		a[contentTypeName] = contentType
	}
	d := api.Draft{Value: body, JSON: len(body) > 0 && a.isJSON()}
	fault := a.fill(&d)
	return d, fault
}

var (
	quotedString = regexp.MustCompile(`^"(?:[^"\\]|\\.)*"$`)
	quotedPair   = regexp.MustCompile(`\\(.)`)
)

// decodeAttribute decodes a header's value by section 3.1.3.2 of the CloudEvents HTTP binding.
// Many senders encode nothing, so a step that fails, as on 100%, is skipped.
func decodeAttribute(value string) string {
	if quotedString.MatchString(value) {
		value = quotedPair.ReplaceAllString(value[1:len(value)-1], "$1")
	}
	if decoded, err := url.PathUnescape(value); err == nil {
		return decoded
	}
	return value
}

func readStructuredEvent(r *jsonform.Reader, d *api.Draft) *jsonform.Error {
	a := attributes{}
	var data, decoded []byte
	fault := r.Object(func(name []byte) (fault *jsonform.Error) {
		isData := string(name) == "data" || string(name) == "data_base64"
		_, repeated := a[string(name)]
		switch {
		case string(name) != "data" && r.Null():
		case repeated:
			fault = jsonform.Repeated()
		case isData && (data != nil || decoded != nil):
			fault = jsonform.Errorf("an event has one of data and data_base64, once")
		case string(name) == "data":
			data, fault = r.Raw()
		case isData:
			decoded, fault = r.Base64()
		case len(a) == api.MaxHeaderBytes:
			fault = jsonform.Errorf("the event has more attributes than a record's headers can hold")
		default:
			a[string(name)], fault = readAttribute(r)
		}
		return fault
	})
	if fault != nil {
		return fault
	}
	switch {
	case data == nil:
		d.Value = decoded
		d.JSON = a.isJSON() && jsontext.Value(decoded).IsValid(jsontext.AllowDuplicateNames(true))
	case data[0] == '"' && a[contentTypeName] != "" && !a.isJSON():
		d.Value, _ = jsontext.AppendUnquote(nil, data) // The reader has checked it.
	default:
		d.Value, d.JSON = data, true
	}
	return a.fill(d)
}

func readAttribute(r *jsonform.Reader) (string, *jsonform.Error) {
	if kind := r.Peek(); kind == 't' || kind == 'f' {
		b, fault := r.Bool()
		return strconv.FormatBool(b), fault
	}
	return r.Scalar("a string, a number, true or false")
}
