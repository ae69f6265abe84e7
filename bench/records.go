package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/logd/logd/api"
)

const (
	valueBytes = 256
	keyCount   = 10_000
	// valuePrefix is followed by the record's number.
	valuePrefix = `{"n":`
)

var (
	keys = func() (keys [keyCount]string) {
		for i := range keys {
			keys[i] = fmt.Sprintf("customer-%04d", i)
		}
		return keys
	}()
	statuses = []string{"placed", "paid", "packed", "shipped", "delivered", "returned"}
	cities   = []string{"Lisbon", "Osaka", "Nairobi", "Toronto", "Hamburg", "Santiago", "Mumbai", "Auckland"}
)

// generate appends the value of record n to dst. A record depends on its number
// alone, so what is read back can be checked without keeping what was written.
//
// It is an order, with random IDs and amounts so that it compresses no better
// than a real one.
func generate(dst []byte, n int64) (key string, _ []byte) {
	var random rand.PCG
	random.Seed(uint64(n), uint64(n)*0x9e3779b97f4a7c15)
	below := func(limit int) int64 { return int64(random.Uint64() % uint64(limit)) }
	text := func(s string) { dst = append(dst, s...) }
	integer := func(label string, v int64) { dst = strconv.AppendInt(append(dst, label...), v, 10) }
	hex := func(label string, digits int) {
		text(label)
		for bits := uint64(0); digits > 0; digits, bits = digits-1, bits>>4 {
			if bits == 0 {
				bits = random.Uint64()
			}
			dst = append(dst, "0123456789abcdef"[bits&15])
		}
	}

	end := len(dst) + valueBytes
	key = keys[below(keyCount)]
	integer(valuePrefix, n)
	hex(`,"order":"`, 16)
	text(`","customer":"`)
	text(key)
	text(`","status":"`)
	text(statuses[below(len(statuses))])
	text(`","city":"`)
	text(cities[below(len(cities))])
	integer(`","at":`, 1_767_225_600_000+n*7+below(7))
	for _, opening := range [...]string{`,"items":[{"sku":`, `},{"sku":`} {
		integer(opening, 10_000+below(90_000))
		integer(`,"qty":`, 1+below(5))
		integer(`,"cents":`, 99+below(20_000))
	}
	text(`}],"trace":"`)
	hex("", end-len(dst)-len(`"}`))
	text(`"}`)
	return key, dst
}

// records returns the records from number first on.
func records(first int64, count int) []api.Draft {
	drafts := make([]api.Draft, count)
	values := make([]byte, 0, count*valueBytes)
	for i := range drafts {
		drafts[i].Key, values = generate(values, first+int64(i))
		drafts[i].Value, drafts[i].JSON = values[i*valueBytes:], true
	}
	return drafts
}

// numberOf returns the number that a generated value begins with, or -1.
func numberOf(value []byte) int64 {
	digits, _, _ := bytes.Cut(bytes.TrimPrefix(value, []byte(valuePrefix)), []byte(","))
	n, err := strconv.ParseInt(string(digits), 10, 64)
	if err != nil {
		return -1
	}
	return n
}

// verifier checks what is read back against the records numbered below written.
type verifier struct {
	written, count int64
	seen           []bool
	scratch        []byte
}

func newVerifier(written int64) *verifier {
	return &verifier{written: written, seen: make([]bool, written)}
}

// add fails unless the record was written, is unchanged and is new to the verifier.
func (t *verifier) add(key string, value []byte) error {
	n := numberOf(value)
	if n < 0 || n >= t.written {
		return fmt.Errorf("read back a record that was never written: %q", value)
	}
	var wantKey string
	wantKey, t.scratch = generate(t.scratch[:0], n)
	switch {
	case key != wantKey || !bytes.Equal(value, t.scratch):
		return fmt.Errorf("record %d was written as %s %s, and read back as %q %q", n, wantKey, t.scratch, key, value)
	case t.seen[n]:
		return fmt.Errorf("record %d was read back twice", n)
	}
	t.seen[n] = true
	t.count++
	return nil
}

// expect fails unless exactly count records were added.
func (t *verifier) expect(count int64) error {
	if t.count != count || count == 0 {
		return fmt.Errorf("read back %d records, and expected %d", t.count, count)
	}
	return nil
}
