package encoded

import (
	"bytes"
	"errors"
	"io"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/validate"
)

type jsonChecker struct {
	in  bytes.Buffer
	dec jsontext.Decoder
}

var (
	jsonCheckers        = sync.Pool{New: func() any { return new(jsonChecker) }}
	allowDuplicateNames = []jsontext.Options{jsontext.AllowDuplicateNames(true)}
)

func checkJSON(value []byte) *api.Error {
	if len(value) > api.MaxJSONDepth {
		if depth := jsonDepth(value); depth > api.MaxJSONDepth {
			return validate.TooLarge("value", depth, api.MaxJSONDepth, "levels of JSON nesting")
		}
	}
	c := jsonCheckers.Get().(*jsonChecker)
	defer func() {
		c.in = bytes.Buffer{}
		c.dec.Reset(&c.in)
		jsonCheckers.Put(c)
	}()
	c.in = *bytes.NewBuffer(value) // The decoder reads a bytes.Buffer in place.
	c.dec.Reset(&c.in, allowDuplicateNames...)
	switch _, err := c.dec.ReadValue(); {
	case errors.Is(err, io.EOF):
		return validate.Invalid("value", "it is marked as JSON, but is empty")
	case err != nil:
		return validate.Invalid("value", "it is marked as JSON, but is not: %v", err)
	case len(bytes.TrimLeft(value[c.dec.InputOffset():], " \t\r\n")) > 0:
		return validate.Invalid("value", "it is marked as JSON, but goes on after the first document")
	}
	return nil
}

func jsonDepth(value []byte) (deepest int) {
	depth, quoted := 0, false
	for i := 0; i < len(value); i++ {
		switch c := value[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '[' || c == '{':
			depth++
			deepest = max(deepest, depth)
		case c == ']' || c == '}':
			depth--
		}
	}
	return deepest
}
