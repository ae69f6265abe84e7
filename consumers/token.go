package consumers

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/validate"
)

// Token is the decoded form of a lease or a receipt.
type Token struct {
	Consumer ID
	// Index is a lease's slot, or a receipt's position.
	Index uint64
	// Serial is a lease's epoch, or a receipt's number.
	Serial uint64
}

// TokenKind tells leases, receipts and reset previews apart.
type TokenKind byte

// Token kinds share one numbering with cursors, which use 1.
const (
	LeaseToken       TokenKind = 2
	ReceiptToken     TokenKind = 3
	previewTokenKind TokenKind = 16
)

func (env *Env) historySum() uint64 {
	if env.summed != env.History {
		env.summed, env.sum = env.History, uint64(crc32.ChecksumIEEE([]byte(env.History)))
	}
	return env.sum
}

// EncodeToken returns a token's text.
func (env *Env) EncodeToken(kind TokenKind, t Token) string {
	return encodeToken(kind, env.historySum(), uint64(t.Consumer), t.Index, t.Serial)
}

func encodeToken(kind TokenKind, numbers ...uint64) string {
	b := make([]byte, 0, 32)
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return encoded.SealToken(byte(kind), b)
}

// DecodeToken parses a token's text. A token from another history decodes as the zero Token,
// which matches no consumer.
func (env *Env) DecodeToken(kind TokenKind, text string) (Token, *api.Error) {
	d := encoded.OpenToken(byte(kind), text)
	history, t := d.Uint(), Token{ID(d.Uint()), d.Uint(), d.Uint()}
	switch {
	case !d.Done() && kind == LeaseToken:
		return t, validate.Invalid("lease", "%.80q is not a lease; pass one from a poll, unchanged", text)
	case !d.Done():
		return t, validate.Invalid("receipts", "%.80q is not a receipt; pass one from a delivery, unchanged", text)
	case history != env.historySum():
		return Token{}, nil
	}
	return t, nil
}

// Fenced returns the error for leases and receipts that are no longer valid.
func Fenced(leases, receipts []string) *api.Error {
	err := api.ErrFenced.Errorf("a lease has lapsed, moved or been reset (%d in all); drop its work and poll again", len(leases))
	if len(leases) == 0 {
		err = api.ErrFenced.Errorf("a delivery was settled already or has timed out (%d in all); drop its work", len(receipts))
	}
	err.Leases, err.Receipts = leases, receipts
	return err
}
