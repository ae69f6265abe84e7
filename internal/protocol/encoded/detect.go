package encoded

import (
	"bytes"

	"github.com/logd/logd/api"
)

// IsJSON reports whether a value may be marked as JSON. Its ends rule out most others cheaply.
func IsJSON(value []byte) bool {
	text := bytes.Trim(value, " \t\r\n")
	if len(text) == 0 {
		return false
	}
	isDigit := func(c byte) bool { return '0' <= c && c <= '9' }
	switch first, last := text[0], text[len(text)-1]; {
	case first == '{' && last == '}', first == '[' && last == ']', first == '"' && last == '"', (first == '-' || isDigit(first)) && isDigit(last):
		return checkJSON(value) == nil
	}
	return string(text) == "true" || string(text) == "false" || string(text) == "null"
}

// HeaderList returns all the headers in order, or nil if [Fields.Headers] yields just that.
func (f *Fields) HeaderList() []api.Header {
	list, _ := f.headerList()
	return list
}

// EventMillis returns the event time in Unix milliseconds, or appended if the record has none.
func (f *Fields) EventMillis(appended int64) int64 {
	if f.EventTime.IsZero() {
		return appended
	}
	return f.EventTime.UnixMilli()
}
