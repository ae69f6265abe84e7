package bucket

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"testing"

	"filippo.io/age"

	"github.com/logd/logd/internal/testkit"
)

// oneObject is a bucket that has the same object under every key.
type oneObject struct {
	Bucket
	body []byte
}

func (b *oneObject) Put(_ context.Context, _ string, body io.Reader, size int64) (err error) {
	b.body, err = io.ReadAll(io.LimitReader(body, size))
	return err
}

func (b *oneObject) Get(_ context.Context, _ string, offset, length int64) (io.ReadCloser, error) {
	if length == ToEnd {
		length = int64(len(b.body))
	}
	return io.NopCloser(io.NewSectionReader(bytes.NewReader(b.body), offset, length)), nil
}

// FuzzEncrypted encrypts an object, replaces some bytes of the file, and reads a range. Random bytes
// would never get past the header.
func FuzzEncrypted(f *testing.F) {
	key := testkit.Must(readKeyFile(writeFile(f, testkit.Must(age.GenerateX25519Identity()).String())))
	content := make([]byte, 3*chunkBytes)
	for i := range content {
		content[i] = byte(i % 251)
	}
	second := uint32(key.chunksAt + sealedBytes)
	f.Add(uint32(0), uint32(0), uint32(0), []byte{}, uint32(0), int32(ToEnd))
	f.Add(uint32(100), uint32(len(ageMagic)), uint32(9), []byte("-> scrypt"), uint32(3), int32(50))
	f.Add(uint32(2*chunkBytes), uint32(0), uint32(0), []byte{}, uint32(chunkBytes-1), int32(2))
	f.Add(uint32(2*chunkBytes), second, uint32(sealedBytes), []byte{}, uint32(0), int32(ToEnd))
	f.Add(uint32(2*chunkBytes+9), second+5, uint32(1), []byte("ab"), uint32(chunkBytes+1), int32(ToEnd))
	f.Fuzz(func(t *testing.T, size, at, removed uint32, inserted []byte, offset uint32, length int32) {
		stored := new(oneObject)
		b, want := encrypted{stored, key}, content[:int(size)%len(content)]
		testkit.Check(t, b.Put(t.Context(), "o", bytes.NewReader(want), int64(len(want))))
		file := stored.body
		from := min(int(at), len(file))
		stored.body = slices.Concat(file[:from], inserted, file[min(from+int(removed), len(file)):])
		damaged := !bytes.Equal(stored.body, file)

		want = want[min(int(offset), len(want)):]
		if length = max(length, ToEnd); length != ToEnd {
			want = want[:min(int(length), len(want))]
		}
		var got []byte
		body, err := b.Get(t.Context(), "o", int64(offset), int64(length))
		if err == nil {
			got, err = io.ReadAll(body)
		}
		// A range that begins past the end of the file is empty, whether or not the file was cut.
		pastEnd := offset >= chunkBytes && key.chunksAt+int64(offset/chunkBytes)*sealedBytes >= int64(len(stored.body))
		switch {
		case !bytes.HasPrefix(want, got):
			t.Fatal("it gave bytes that were not stored")
		case err != nil && (!damaged || !errors.Is(err, ErrDamaged)):
			t.Fatal(err)
		case err == nil && len(got) < len(want) && !pastEnd:
			t.Fatalf("it gave %d of %d bytes, and no error", len(got), len(want))
		case err == nil && damaged && offset == 0 && length == ToEnd:
			t.Fatal("a read of the whole object missed the damage")
		}
	})
}
