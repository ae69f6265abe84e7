package jsonform

import (
	"encoding/base64"
	"slices"
	"unicode/utf8"
)

// Header is api.Header.
type Header = struct {
	Name  string
	Value []byte
}

// headerFields lists the JSON fields of a header: two forms of its name, and two of its value.
var headerFields = []string{"name", "name_base64", "value", "value_base64"}

func (d *Draft) readHeaderList(r *Reader) *Error {
	err := r.List(func(int) *Error {
		h, err := readHeader(r)
		d.HeaderList = append(d.HeaderList, h)
		return err
	})
	if err != nil {
		err.Field = "header_list"
	}
	return err
}

func readHeader(r *Reader) (h Header, _ *Error) {
	names, values := 0, 0
	err := r.Object(func(field []byte) (err *Error) {
		var data []byte
		switch i := slices.Index(headerFields, string(field)); i {
		case 0:
			names++
			h.Name, err = r.String()
		case 1:
			names++
			data, err = r.Base64()
			h.Name = string(data)
		case 2:
			if values++; !r.Null() {
				data, err = r.text("a string or null")
				h.Value = append([]byte{}, data...)
			}
		case 3:
			values++
			h.Value, err = r.Base64()
		default:
			err = Unknown("field", headerFields)
		}
		return err
	})
	if err == nil && (names != 1 || values != 1) {
		err = Errorf("a header needs one of name and name_base64, and one of value and value_base64")
	}
	return h, err
}

// AppendHeaderList appends a list that is not empty as JSON.
func AppendHeaderList(dst []byte, list []Header) []byte {
	dst = append(dst, '[')
	for _, h := range list {
		dst = append(appendTextOrBase64(append(dst, '{'), "name", h.Name), ',')
		if h.Value == nil {
			dst = append(dst, `"value":null`...)
		} else {
			dst = appendTextOrBase64(dst, "value", string(h.Value))
		}
		dst = append(dst, "},"...)
	}
	return append(dst[:len(dst)-1], ']')
}

// appendTextOrBase64 appends a field, with _base64 added to its name unless data is UTF-8.
func appendTextOrBase64(dst []byte, name, data string) []byte {
	dst = append(append(dst, '"'), name...)
	if utf8.ValidString(data) {
		return AppendString(append(dst, `":`...), data)
	}
	return append(base64.StdEncoding.AppendEncode(append(dst, `_base64":"`...), []byte(data)), '"')
}
