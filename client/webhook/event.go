package webhook

import (
	"cmp"
	"fmt"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/jsonform"
)

const (
	attributePrefix  = "ce-"
	lettersAndDigits = "abcdefghijklmnopqrstuvwxyz0123456789"
)

// setEventHeaders sets the headers that make a record's value a CloudEvent.
func setEventHeaders(h http.Header, m client.Message) {
	when := m.EventTime
	if when.IsZero() {
		when = m.Time
	}
	key, keyBase64 := jsonform.SplitKey(m.Key)
	// A record's own headers may not override the names in this map, even the empty ones.
	attributes := map[string]string{
		"specversion": "1.0", "id": m.ID(), "source": "/topics/" + m.Topic, "type": cmp.Or(m.Type, "logd.record"),
		"time": when.UTC().Format(time.RFC3339Nano), "subject": key, "partitionkey": key,
		"sequence": fmt.Sprintf("%020d", m.Position), "logdpartition": strconv.Itoa(m.Partition),
		"logdtombstone": "", "logdtags": "", "logdheaders": "", "logdcontenttype": "", "data": "", "datacontenttype": "",
		"logdkey": "", "logdheaderlist": "",
	}
	if keyBase64 != nil {
		attributes["logdkey"] = "base64:" + *keyBase64
	}
	if len(m.HeaderList) > 0 {
		attributes["logdheaderlist"] = string(jsonform.AppendHeaderList(nil, m.HeaderList))
	}
	if m.Tombstone {
		attributes["logdtombstone"] = "true"
	} else if m.JSON {
		h.Set("Content-Type", "application/json")
	} else {
		h.Set("Content-Type", "application/octet-stream")
	}
	others := map[string]string{}
	for header, value := range m.Headers {
		// A record that was appended as a CloudEvent has its attributes as headers.
		name, isAttribute := strings.CutPrefix(header, attributePrefix)
		_, taken := attributes[name]
		switch {
		case header == "content-type" && isContentType(value):
			h.Set("Content-Type", value)
		case isAttribute && (!taken || name == "subject") && name != "" && strings.Trim(name, lettersAndDigits) == "" && value != "":
			attributes[name] = value
		case !isAttribute || name != "partitionkey" || value != m.Key:
			others[header] = value
		}
	}
	if len(m.Tags) > 0 {
		attributes["logdtags"] = asJSON(m.Tags)
	}
	if len(others) > 0 {
		attributes["logdheaders"] = asJSON(others)
	}
	for name, value := range attributes {
		if value != "" {
			h.Set(attributePrefix+name, percentEncode(value))
		}
	}
}

// isContentType reports whether text is a usable content type. It refuses the CloudEvents
// types, which would make a receiver read the attributes from the body.
func isContentType(text string) bool {
	media, _, err := mime.ParseMediaType(text)
	return err == nil && printable(text) && strings.Contains(media, "/") && !strings.HasPrefix(media, "application/cloudevents")
}

func printable(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}

func asJSON[T []string | map[string]string](v T) string {
	text, _ := json.Marshal(v) // Encoding strings cannot fail.
	return string(text)
}

// percentEncode escapes only what the CloudEvents HTTP binding requires, so that plain
// text also reaches a receiver that does not decode.
func percentEncode(text string) string {
	var b strings.Builder
	for _, c := range []byte(text) {
		if c <= ' ' || c > '~' || c == '"' || c == '%' {
			fmt.Fprintf(&b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}
