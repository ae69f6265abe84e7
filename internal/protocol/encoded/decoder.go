package encoded

import "encoding/binary"

// Decoder reads the binary formats. After the first malformed field it returns
// zeros, so a caller checks Bad once, at the end. Byte slices alias the input.
type Decoder struct {
	Rest []byte
	Bad  bool
}

func (d *Decoder) fail() { d.Rest, d.Bad = nil, true }

// Done reports whether all of the input was read, and was well formed.
func (d *Decoder) Done() bool { return !d.Bad && len(d.Rest) == 0 }

// Uint reads an unsigned varint.
func (d *Decoder) Uint() uint64 {
	if len(d.Rest) > 0 && d.Rest[0] < 0x80 {
		v := d.Rest[0]
		d.Rest = d.Rest[1:]
		return uint64(v)
	}
	v, n := binary.Uvarint(d.Rest)
	if n <= 0 {
		d.fail()
		return 0
	}
	d.Rest = d.Rest[n:]
	return v
}

// Int reads a signed varint.
func (d *Decoder) Int() int64 { return zigzagDecode(d.Uint()) }

func zigzagDecode(v uint64) int64 { return int64(v>>1) ^ -int64(v&1) }

// Count reads the length of a list whose items take at least itemBytes each. The result is safe to
// allocate with, because it fails unless the input is long enough to hold that many.
func (d *Decoder) Count(itemBytes int) int {
	n := d.Uint()
	if n > uint64(len(d.Rest)/itemBytes) {
		d.fail()
		return 0
	}
	return int(n)
}

// Fixed reads n bytes. It returns nil if there are fewer.
func (d *Decoder) Fixed(n int) []byte {
	if n > len(d.Rest) {
		d.fail()
		return nil
	}
	b := d.Rest[:n:n]
	d.Rest = d.Rest[n:]
	return b
}

// Bytes reads what [AppendBytes] wrote.
func (d *Decoder) Bytes() []byte {
	field, rest, ok := cutBytes(d.Rest)
	d.Rest, d.Bad = rest, d.Bad || !ok
	return field
}

func cutBytes(data []byte) (field, rest []byte, ok bool) {
	n, start := binary.Uvarint(data)
	if start <= 0 || n > uint64(len(data)-start) {
		return nil, nil, false
	}
	end := start + int(n)
	return data[start:end:end], data[end:], true
}

// Strings reads what [AppendStrings] wrote.
func (d *Decoder) Strings() []string {
	n := d.Count(1)
	if n == 0 {
		return nil
	}
	list := make([]string, n)
	for i := range list {
		list[i] = string(d.Bytes())
	}
	return list
}

// AppendBytes appends b with its length.
func AppendBytes[T string | []byte | Body](dst []byte, b T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(b))), b...)
}

// AppendStrings appends a list with its length.
func AppendStrings(dst []byte, list []string) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(list)))
	for _, s := range list {
		dst = AppendBytes(dst, s)
	}
	return dst
}
