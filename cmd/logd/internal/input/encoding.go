package input

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// newDecoder returns a transformer from the input's bytes to valid UTF-8. A byte order
// mark overrides the named encoding, and the default is UTF-8. legacy reports whether
// the name is that of another encoding.
func newDecoder(name string) (decoder transform.Transformer, legacy bool, _ error) {
	var unmarked transform.Transformer = transform.Nop // The UTF-8 decoder would replace bad bytes.
	if name != "" {
		named, err := htmlindex.Get(name)
		if err != nil {
			return nil, false, fmt.Errorf("--encoding is %q; give a name like utf-8, utf-16le, windows-1252, iso-8859-2 or shift_jis", name)
		}
		if legacy = named != unicode.UTF8; legacy {
			canonical, _ := htmlindex.Name(named) // It has just been found there.
			unmarked = &refuseUTF8{Transformer: named.NewDecoder(), utf16: strings.HasPrefix(canonical, "utf-16")}
		}
	}
	return transform.Chain(unicode.BOMOverride(unmarked), encoding.UTF8Validator), legacy, nil
}

var errIsUTF8 = errors.New("it is valid UTF-8, which this --encoding would garble; leave the flag out or, if the input mixes encodings, correct it")

// refuseUTF8 wraps the decoder of another encoding. Most of those accept any bytes, so
// they would garble UTF-8 without an error. It checks the first block that can tell.
type refuseUTF8 struct {
	transform.Transformer
	utf16, checked bool
}

func (d *refuseUTF8) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	if d.utf16 && !d.checked {
		// In UTF-16, every line end and delimiter has a zero byte.
		if d.checked = bytes.IndexByte(src, 0) >= 0; !d.checked && bytes.Count(src, newline) > 1 && utf8.Valid(src) {
			return 0, 0, errIsUTF8
		}
	} else if !d.checked {
		// The block may end within a character, so check it up to its last ASCII byte.
		whole := src[:bytes.LastIndexFunc(src, func(r rune) bool { return r < utf8.RuneSelf })+1]
		first := slices.IndexFunc(whole, func(c byte) bool { return c >= utf8.RuneSelf })
		if first >= 0 && utf8.Valid(whole) {
			if nDst, nSrc, err = d.Transformer.Transform(dst, src[:first], false); !errors.Is(err, transform.ErrShortDst) {
				err = errIsUTF8
			}
			return nDst, nSrc, err
		}
		d.checked = first >= 0
	}
	return d.Transformer.Transform(dst, src, atEOF)
}

// unreadableFormats lists the first bytes of files that people mistake for readable text.
var unreadableFormats = []struct{ magic, advice string }{
	{"\x1f\x8b", "compressed with gzip; pipe it through `gzip -dc`"},
	{"\x28\xb5\x2f\xfd", "compressed with zstd; pipe it through `zstd -dc`"},
	{"PK\x03\x04", "a ZIP archive or a workbook; unpack it, or save the sheet as CSV"},
	{"\xd0\xcf\x11\xe0", "a workbook; save the sheet as CSV"},
	{"\xff\xfe\x00\x00", "UTF-32; save it as UTF-8"},
	{"\x00\x00\xfe\xff", "UTF-32; save it as UTF-8"},
}

// The problems that decoded text can have. Each is reported with its line.
const (
	notUTF8 = "it is not UTF-8; name the input's encoding, like --encoding windows-1252 (Western Windows and Excel), " +
		"windows-1251 or shift_jis, or save the file as UTF-8"
	hasNUL = "it has a NUL character, as UTF-16 without a byte order mark does; " +
		"add --encoding utf-16le or utf-16be, or else remove the character"
	hasReplacement = "it has a character that is cut short, or is not valid in the input's encoding, or is U+FFFD; " +
		"correct it, name another --encoding, or save the file as UTF-8"
)

// findDamage returns the offset of the first character that shows that decoded text was
// misread, and the problem. The offset is -1 if there is none. The x/text decoders write
// U+FFFD for bytes that they cannot read, so it is refused if the text was transcoded.
func findDamage(decoded []byte, transcoded bool) (offset int, problem string) {
	offset, problem = bytes.IndexByte(decoded, 0), hasNUL
	if transcoded {
		if i := bytes.Index(decoded, []byte("\ufffd")); i >= 0 && (offset < 0 || i < offset) {
			return i, hasReplacement
		}
	}
	return offset, problem
}
