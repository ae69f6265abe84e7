package encoded

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
)

// SealToken returns the text of an opaque token. Kind names its format and
// version. A checksum makes a token that was cut or mistyped fail to open.
func SealToken(kind byte, payload []byte) string {
	b := append(append(make([]byte, 0, len(payload)+5), kind), payload...)
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b)))
}

// OpenToken returns a decoder of a token's payload, which is Bad unless
// [SealToken] made the text with this kind.
func OpenToken(kind byte, text string) Decoder {
	b, err := base64.RawURLEncoding.Strict().DecodeString(text)
	n := len(b) - 4
	if err != nil || n < 1 || b[0] != kind || binary.BigEndian.Uint32(b[n:]) != crc32.ChecksumIEEE(b[:n]) {
		return Decoder{Bad: true}
	}
	return Decoder{Rest: b[1:n]}
}
