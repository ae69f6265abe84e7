package input

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// jsonFields finds the values at some dotted paths while a record is being validated.
type jsonFields struct {
	paths []string
	// found has the values at each path. There can be several, because a name may be
	// repeated, or may contain dots itself.
	found [][]span
	// record is the text that the spans refer to. The caller sets it after scan.
	record []byte
	// path is a buffer for walkObject.
	path []byte
}

// span is the place of a member's value in a record. It begins just after the member's name.
type span struct{ start, end int64 }

func (s span) in(record []byte) []byte { return bytes.TrimLeft(record[s.start:s.end], ": \t\n") }

func newJSONFields(paths []string) jsonFields {
	return jsonFields{paths: paths, found: make([][]span, len(paths)), path: make([]byte, 0, 256)}
}

// scan reads one value from the decoder.
func (f *jsonFields) scan(decoder *jsontext.Decoder) error {
	for i := range f.found {
		f.found[i] = f.found[i][:0]
	}
	if len(f.paths) == 0 || decoder.PeekKind() != '{' {
		_, err := decoder.ReadValue()
		return err
	}
	return walkObject(decoder, f.path, f.paths, func(path []byte, value span) {
		for i, wanted := range f.paths {
			if wanted == string(path) {
				f.found[i] = append(f.found[i], value)
			}
		}
	})
}

// walkObject reads an object, and calls visit with the dotted path of each member. It
// descends only into the objects that lead to a wanted path. prefix begins every path.
func walkObject(decoder *jsontext.Decoder, prefix []byte, wanted []string, visit func(path []byte, value span)) error {
	if _, err := decoder.ReadToken(); err != nil {
		return err
	}
	for decoder.PeekKind() == '"' {
		name, err := decoder.ReadValue()
		if err != nil {
			return err
		}
		path := appendUnquoted(prefix, name)
		start := decoder.InputOffset()
		if slices.ContainsFunc(wanted, func(w string) bool { return leadsTo(path, w) }) && decoder.PeekKind() == '{' {
			err = walkObject(decoder, append(path, '.'), wanted, visit)
		} else {
			_, err = decoder.ReadValue()
		}
		if err != nil {
			return err
		}
		visit(path, span{start, decoder.InputOffset()})
	}
	_, err := decoder.ReadToken()
	return err
}

// appendUnquoted appends the text of a string that the decoder has validated.
func appendUnquoted(dst, quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return append(dst, quoted[1:len(quoted)-1]...)
	}
	dst, _ = jsontext.AppendUnquote(dst, quoted)
	return dst
}

// leadsTo reports whether path is that of an object which would hold wanted.
func leadsTo(path []byte, wanted string) bool {
	return len(path) < len(wanted) && wanted[len(path)] == '.' && wanted[:len(path)] == string(path)
}

// text returns the string, number or boolean at one of the paths.
func (f *jsonFields) text(path string) (string, error) {
	found := f.found[slices.Index(f.paths, path)]
	if len(found) == 0 {
		return "", emptyFieldError{missingFieldError{f.record, path}}
	}
	value := found[0].in(f.record)
	for _, repeat := range found[1:] {
		if other := repeat.in(f.record); !bytes.Equal(other, value) {
			return "", fmt.Errorf("the field %q is there twice, as %#.40q and as %#.40q; remove one", path, value, other)
		}
	}
	switch {
	case value[0] == 'n', string(value) == `""`:
		return "", emptyFieldError{fmt.Errorf("the field %q is %s", path, value)}
	case value[0] == '{', value[0] == '[':
		return "", fmt.Errorf("the field %q is %#.40q; name one that holds text or a number", path, value)
	case value[0] == '"':
		value = appendUnquoted(f.path, value)
	}
	return string(value), nil
}

// missingFieldError lists the fields of the deepest object that the record has on a path.
// The list is built only when it is printed, which must be before the next record is read.
type missingFieldError struct {
	record []byte
	path   string
}

func (m missingFieldError) Error() string {
	if m.record[0] != '{' {
		return fmt.Sprintf("there is no field %q, since %#.40q is not an object", m.path, m.record)
	}
	walk := func(object []byte, wanted []string, visit func([]byte, span)) {
		_ = walkObject(jsontext.NewDecoder(bytes.NewBuffer(object), asWritten...), nil, wanted, visit) // It is valid.
	}
	object, where, deepest := m.record, "the record", 0
	walk(m.record, []string{m.path}, func(path []byte, value span) {
		if v := value.in(m.record); leadsTo(path, m.path) && v[0] == '{' && len(path) > deepest {
			object, where, deepest = v, string(path), len(path)
		}
	})
	var names []string
	walk(object, nil, func(name []byte, _ span) { names = append(names, string(name)) })
	return fmt.Sprintf("there is no field %q; %s has %s", m.path, where, listNames(names))
}

// listNames quotes names for a message.
func listNames(names []string) string {
	if len(names) == 0 {
		return "none"
	}
	var quoted []string
	for _, name := range names[:min(len(names), maxNamesShown)] {
		quoted = append(quoted, fmt.Sprintf("%.40q", name))
	}
	if more := len(names) - len(quoted); more > 0 {
		quoted = append(quoted, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(quoted, ", ")
}
