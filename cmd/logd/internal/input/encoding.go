package input

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/transform"
)

// The encodings that can be told from the input itself, by their WHATWG names.
const (
	nameUTF8    = "utf-8"
	nameUTF16LE = "utf-16le"
	nameUTF16BE = "utf-16be"
	nameWestern = "windows-1252"
)

// notText has the first bytes of files that are taken for text by mistake.
var notText = [][2]string{
	{"\x1f\x8b", "compressed with gzip; pipe it through `gzip -dc`"},
	{"\x28\xb5\x2f\xfd", "compressed with zstd; pipe it through `zstd -dc`"},
	{"PK\x03\x04", "a ZIP archive or a workbook; unpack it, or save the sheet as CSV"},
	{"\xd0\xcf\x11\xe0", "a workbook; save the sheet as CSV"},
	{"\xff\xfe\x00\x00", "UTF-32; save it as UTF-8"},
	{"\x00\x00\xfe\xff", "UTF-32; save it as UTF-8"},
}

// decoder turns the input into UTF-8, and never replaces a character.
type decoder struct {
	// name is "" for as long as the input has been ASCII.
	name string
	// given says that the name is the user's.
	given   bool
	other   transform.Transformer
	started bool
	notify  func(string)
}

func newDecoder(name string, notify func(string)) (*decoder, error) {
	d := &decoder{notify: notify, given: name != ""}
	if !d.given {
		return d, nil
	}
	encoding, err := htmlindex.Get(name)
	if err != nil {
		return nil, fmt.Errorf("--encoding is %q; give a name like utf-8, utf-16le, windows-1252, iso-8859-2 or shift_jis", name)
	}
	d.name, _ = htmlindex.Name(encoding) // It has just been found there.
	d.other = encoding.NewDecoder()
	return d, nil
}

// decode appends to dst, which begins on the given line, what it can of src. An
// error is about the first byte that it did not use.
func (d *decoder) decode(dst, src []byte, ended bool, line int) (_ []byte, used int, _ error) {
	switch {
	case !d.started:
		if !ended && len(src) < 4 && (len(src) < 2 || !bytes.Contains(src, newline)) {
			return dst, 0, nil
		}
		mark, err := d.start(src)
		if mark > 0 || err != nil {
			return dst, mark, err
		}
		return d.decode(dst, src, ended, line)
	case d.name == nameUTF16LE:
		return decodeUTF16(dst, src, ended, binary.LittleEndian)
	case d.name == nameUTF16BE:
		return decodeUTF16(dst, src, ended, binary.BigEndian)
	case d.given && d.name != nameUTF8:
		return d.decodeOther(dst, src, ended)
	}
	// Bytes beyond ASCII are judged a whole run at a time.
	for !ended && len(src) > 0 && src[len(src)-1] >= utf8.RuneSelf {
		src = src[:len(src)-1]
	}
	if d.name == nameUTF8 && utf8.Valid(src) {
		return append(dst, src...), len(src), nil
	}
	for used < len(src) {
		start, end := nextRun(src, used)
		dst, used = append(dst, src[used:start]...), start
		if start == end || d.name == "" && start > 0 {
			break // The choice is made with the line ends in dst unified, so that they can be counted.
		}
		if err := d.judge(dst, src[start:], end-start, line); err != nil {
			return dst, used, err
		}
		if used = end; d.name == nameUTF8 {
			dst = append(dst, src[start:end]...)
		} else {
			dst = appendWestern(dst, src[start:end])
		}
	}
	return dst, used, nil
}

// start reads the first bytes, and returns the length of their byte order mark.
func (d *decoder) start(src []byte) (mark int, _ error) {
	for _, kind := range notText {
		if bytes.HasPrefix(src, []byte(kind[0])) {
			return 0, errors.New("the input is " + kind[1])
		}
	}
	switch d.started = true; {
	case bytes.HasPrefix(src, []byte("\xff\xfe")):
		d.name, mark = nameUTF16LE, 2
	case bytes.HasPrefix(src, []byte("\xfe\xff")):
		d.name, mark = nameUTF16BE, 2
	case bytes.HasPrefix(src, []byte(byteOrderMark)):
		if mark = len(byteOrderMark); !d.given {
			d.name = nameUTF8
		}
	case d.given || len(src) < 2:
	case src[0] == 0:
		d.name = nameUTF16BE
	case src[1] == 0:
		d.name = nameUTF16LE
	}
	return mark, nil
}

// nextRun finds the next bytes beyond ASCII.
func nextRun(src []byte, from int) (start, end int) {
	for start = from; start < len(src) && src[start] < utf8.RuneSelf; start++ {
	}
	for end = start; end < len(src) && src[end] >= utf8.RuneSelf; end++ {
	}
	return start, end
}

// judge checks that the run of n bytes that src begins with is in the input's
// encoding. The first run decides what that is.
func (d *decoder) judge(before, src []byte, n, line int) error {
	switch valid := utf8.Valid(src[:n]); {
	case valid && d.name != nameWestern:
		d.name = nameUTF8
	case d.name == nameUTF8:
		return fmt.Errorf("%q is not UTF-8, as the text before it is; correct it, or name the encoding of the rest with --encoding", excerpt(before, src))
	case valid:
		return fmt.Errorf("%q looks like UTF-8, but the text before it is Windows-1252; correct it or, if it is Windows-1252 too, add --encoding windows-1252", excerpt(before, src))
	case d.name == nameWestern && looksWestern(src, n):
	case d.name == "" && allLooksWestern(src):
		d.name = nameWestern
		d.notify(fmt.Sprintf("Line %d is not UTF-8, so the input is read as Windows-1252: %q. --encoding names another.",
			line+bytes.Count(before, newline), appendWestern(nil, excerpt(before, src))))
	default:
		return fmt.Errorf("%q is not UTF-8, and the input does not look like Windows-1252 throughout; correct it, or name the encoding with --encoding, "+
			"like windows-1252, windows-1251 or shift_jis", excerpt(before, src))
	}
	return nil
}

// looksWestern tells accents and punctuation from other scripts, whose words are
// long runs, and from UTF-8 that is whole or was cut short.
func looksWestern(src []byte, n int) bool {
	run := src[:n]
	letter := func(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }
	switch {
	case utf8.Valid(run), slices.ContainsFunc(run, func(c byte) bool { return strings.IndexByte("\x81\x8d\x8f\x90\x9d", c) >= 0 }):
		return false
	case n == 1 && (run[0] == 0xc2 || run[0] == 0xc3):
		return n < len(src) && letter(src[n])
	case n == 2 && run[0] == 0xe2 && run[1] == 0x80, n == 3 && slices.Min(run) >= 0xc0:
		return false
	}
	return n <= 3 || slices.Min(run) == slices.Max(run) && run[0] < 0xc0
}

func allLooksWestern(src []byte) bool {
	for start, end := nextRun(src, 0); start < end; start, end = nextRun(src, end) {
		if !looksWestern(src[start:], end-start) {
			return false
		}
	}
	return true
}

func appendWestern(dst, src []byte) []byte {
	for _, c := range src {
		dst = utf8.AppendRune(dst, charmap.Windows1252.DecodeByte(c))
	}
	return dst
}

// excerpt returns the words around the place where before ends and after begins.
func excerpt(before, after []byte) []byte {
	const reach, stops = 20, "\r\n\t,;|\""
	before, after = before[max(0, len(before)-reach):], after[:min(len(after), reach)]
	if i := bytes.IndexAny(after, stops); i >= 0 {
		after = after[:i]
	}
	return slices.Concat(before[bytes.LastIndexAny(before, stops)+1:], after)
}

func decodeUTF16(dst, src []byte, ended bool, order binary.ByteOrder) (_ []byte, used int, _ error) {
	for len(src)-used >= 2 {
		r, size := rune(order.Uint16(src[used:])), 2
		if utf16.IsSurrogate(r) {
			if len(src)-used < 4 {
				break
			}
			if r, size = utf16.DecodeRune(r, rune(order.Uint16(src[used+2:]))), 4; r == utf8.RuneError {
				return dst, used, errors.New("it has half of a UTF-16 surrogate pair; correct it, or name another --encoding")
			}
		}
		dst, used = utf8.AppendRune(dst, r), used+size
	}
	if ended && used < len(src) {
		return dst, used, errors.New("the input ends within a UTF-16 character")
	}
	return dst, used, nil
}

func (d *decoder) decodeOther(dst, src []byte, ended bool) (_ []byte, used int, _ error) {
	if d.other == nil {
		return dst, 0, fmt.Errorf("it is not %s; correct it, or name another --encoding", d.name)
	}
	dst = slices.Grow(dst, utf8.UTFMax*(len(src)+1))
	room := dst[len(dst):cap(dst)]
	n, used, _ := d.other.Transform(room, src, ended) // It can only be short of input.
	if bad := bytes.Index(room[:n], []byte(string(utf8.RuneError))); bad >= 0 {
		n, d.other = bad, nil
	}
	return dst[:len(dst)+n], used, nil
}
