package replica

import (
	"bytes"
	"slices"
	"testing"
	"time"
)

func encodeEntry(commands ...[]byte) []byte {
	var e entryEncoder
	e.start("cluster")
	for _, command := range commands {
		e.add(command)
	}
	return e.finish(-42, time.Millisecond)
}

func TestADamagedEntryIsNeverDecodedAsAnother(t *testing.T) {
	for _, commands := range [][][]byte{nil, {{}, []byte("a")}, {bytes.Repeat([]byte("compressible"), 500), noise(100)}} {
		data := encodeEntry(commands...)
		same := func(data []byte) (bool, error) {
			e, err := new(entryDecoder).decode(data)
			return e.Cluster == "cluster" && e.Time == -42 && e.Elapsed == time.Millisecond && slices.EqualFunc(e.Commands, commands, bytes.Equal), err
		}
		if ok, err := same(data); !ok || err != nil || len(data) > 500 {
			t.Fatalf("%d commands in %d bytes did not come back: %v", len(commands), len(data), err)
		}
		for i := range data {
			flipped := slices.Clone(data)
			flipped[i] ^= 1
			for _, damaged := range [][]byte{flipped, data[:i]} {
				if ok, err := same(damaged); err == nil && !ok {
					t.Fatalf("damage at byte %d gave another entry", i)
				}
			}
		}
	}
}

func FuzzDecodeEntry(f *testing.F) {
	f.Add(encodeEntry([]byte("a"), nil))
	f.Add(encodeEntry(make([]byte, 2000)))
	f.Fuzz(func(t *testing.T, data []byte) {
		var d entryDecoder
		if _, _ = d.decode(data); len(d.arena) > maxEntryBytes {
			t.Fatalf("it took %d bytes", len(d.arena))
		}
	})
}
