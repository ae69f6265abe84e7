package webhook

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/logd/logd/client"
)

// The Standard Webhooks libraries for Python, Ruby and JavaScript parse the body as
// part of verifying it. These are the limits of their parsers.
const (
	maxDepth  = 100  // Ruby's, for arrays and objects
	maxDigits = 4300 // Python's, for an integer
)

// verifiableBody returns a body that those libraries accept: the value if they can parse
// it, null for a tombstone, and otherwise an object with the value in base64. It adjusts
// the headers to match.
func verifiableBody(h http.Header, m client.Message) []byte {
	contentType, value := h.Get("Content-Type"), m.Value
	media, _, _ := mime.ParseMediaType(contentType)
	if (media == "application/json" || strings.HasSuffix(media, "+json")) && isPortableJSON(value) {
		return value
	}
	h.Set("Content-Type", "application/json")
	if m.Tombstone {
		return []byte("null")
	}
	h.Set(attributePrefix+"logdcontenttype", percentEncode(contentType))
	return []byte(`{"value_base64":"` + base64.StdEncoding.EncodeToString(value) + `"}`)
}

// isPortableJSON reports whether text is one JSON value within those limits. The decoder also
// refuses invalid UTF-8 and half of a surrogate pair, as Ruby does.
func isPortableJSON(text []byte) bool {
	tooLong := func(digits string) bool { return len(digits) > maxDigits }
	isNotDigit := func(r rune) bool { return r < '0' || r > '9' }
	for decoder := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true)); ; {
		token, err := decoder.ReadToken()
		if err != nil || decoder.StackDepth() > maxDepth {
			return false
		}
		if len(text) > maxDigits && token.Kind() == '0' && slices.ContainsFunc(strings.FieldsFunc(token.String(), isNotDigit), tooLong) {
			return false
		}
		if decoder.StackDepth() == 0 {
			_, err = decoder.ReadToken()
			return errors.Is(err, io.EOF)
		}
	}
}
