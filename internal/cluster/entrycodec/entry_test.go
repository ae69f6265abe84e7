package entrycodec

import (
	"bytes"
	"slices"
	"testing"
	"time"
)

func encodeEntry(commands ...[]byte) []byte {
	var e Encoder
	e.Start("cluster")
	for _, command := range commands {
		e.Add(command)
	}
	return e.Finish(-42, time.Millisecond)
}

func TestADamagedEntryIsNeverDecodedAsAnother(t *testing.T) {
	for _, commands := range [][][]byte{nil, {{}, []byte("a")}, {bytes.Repeat([]byte("compressible"), 500), []byte("a short command that follows")}} {
		data := encodeEntry(commands...)
		same := func(data []byte) (bool, error) {
			e, err := new(Decoder).Decode(data)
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
		var d Decoder
		if _, _ = d.Decode(data); len(d.arena) > maxBodyBytes {
			t.Fatalf("it took %d bytes", len(d.arena))
		}
	})
}

func TestACompressedCommandFillsAnEntryByItsPlainSize(t *testing.T) {
	e := Encoder{Expansion: func([]byte) int { return TargetBytes / 2 }}
	for range 2 {
		e.Start("cluster")
		if !e.HasRoom([]byte("a")) {
			t.Fatal("an empty entry has no room")
		}
		if e.Add([]byte("a")); e.HasRoom([]byte("b")) {
			t.Fatal("an entry has room for more than TargetBytes of plain commands")
		}
		e.Finish(0, 0)
	}
}
