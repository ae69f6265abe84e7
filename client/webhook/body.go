package webhook

import (
	"encoding/base64"
	"encoding/json"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/logd/logd/client"
)

// The Standard Webhooks libraries for Python, Ruby and JavaScript parse the body as
// part of verifying it. These are the limits of their parsers.
const (
	maxDepth  = 100  // Ruby's, for arrays and objects
	maxDigits = 4300 // Python's, for an integer
)

// verifiable returns a body that those libraries take: the value if it is JSON that
// they can parse, or else a JSON object around it. It corrects the headers to match.
func verifiable(h http.Header, m client.Message) []byte {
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

func isPortableJSON(text []byte) bool {
	if !utf8.Valid(text) || !json.Valid(text) {
		return false
	}
	depth, digits, quoted := 0, 0, false
	for i := 0; i < len(text) && depth <= maxDepth && digits <= maxDigits; i++ {
		c := text[i]
		if digits++; quoted || c < '0' || c > '9' {
			digits = 0
		}
		switch {
		case c == '\\':
			// Ruby refuses half of a surrogate pair.
			if first := escaped(text[i:]); utf16.IsSurrogate(first) {
				if i += len(`\uXXXX`); utf16.DecodeRune(first, escaped(text[i:])) == unicode.ReplacementChar {
					return false
				}
			}
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '[', c == '{':
			depth++
		case c == ']', c == '}':
			depth--
		}
	}
	return depth <= maxDepth && digits <= maxDigits
}

// escaped returns the code of the \u escape that begins the rest of a valid JSON
// string, or 0 if something else does.
func escaped(rest []byte) rune {
	if rest[0] != '\\' || rest[1] != 'u' {
		return 0
	}
	code, _ := strconv.ParseUint(string(rest[2:6]), 16, 16)
	return rune(code)
}
