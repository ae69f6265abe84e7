package bucket

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"filippo.io/age"

	"github.com/logd/logd/internal/testkit"
)

// metered adds up the lengths that are asked for.
type metered struct {
	Bucket
	bytes atomic.Int64
}

func (m *metered) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	m.bytes.Add(length)
	return m.Bucket.Get(ctx, key, offset, length)
}

func writeFile(t testing.TB, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	testkit.Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestObjectsAreAgeFilesThatShowAnyDamage(t *testing.T) {
	t.Parallel()
	for _, text := range []string{testkit.Must(age.GenerateX25519Identity()).String(), testkit.Must(age.GenerateHybridIdentity()).String()} {
		dir, key := t.TempDir(), testkit.Must(readKeyFile(writeFile(t, text)))
		stored := &metered{Bucket: Dir(dir)}
		b, plain := encrypted{stored, key}, bytes.Repeat([]byte("a secret, "), 4*chunkBytes/10)
		testkit.Check(t, b.Put(t.Context(), "o", bytes.NewReader(plain), int64(len(plain))))
		file := testkit.Must(os.ReadFile(filepath.Join(dir, "o")))
		if got := testkit.Must(io.ReadAll(testkit.Must(age.Decrypt(bytes.NewReader(file), key.identity)))); !bytes.Equal(got, plain) || bytes.Contains(file, []byte("a secret")) {
			t.Fatal("the file is not the object, encrypted with age")
		}

		body := testkit.Must(b.Get(t.Context(), "o", 2*chunkBytes+5, 10))
		if got := testkit.Must(io.ReadAll(body)); len(got) != 10 || stored.bytes.Load() != key.chunksAt+sealedBytes {
			t.Fatalf("%d bytes of the object cost %d", len(got), stored.bytes.Load())
		}
		testkit.Check(t, body.Close())

		at, flipped := int(key.chunksAt), func(i int) []byte { return slices.Concat(file[:i], []byte{file[i] ^ 1}, file[i+1:]) }
		for name, damaged := range map[string][]byte{
			"header": flipped(40), "nonce": flipped(at - 1), "chunk": flipped(at + sealedBytes), "end": flipped(len(file) - 1),
			"empty": nil, "no chunk": file[:at], "whole chunks": file[:at+2*sealedBytes], "short": file[:len(file)-1], "long": append(slices.Clip(file), 0),
			"swapped": slices.Concat(file[:at], file[at+sealedBytes:at+2*sealedBytes], file[at:at+sealedBytes], file[at+2*sealedBytes:]),
		} {
			testkit.Check(t, os.WriteFile(filepath.Join(dir, "o"), damaged, 0o600))
			if _, err := ReadAll(t.Context(), b, "o", 1<<20); !errors.Is(err, ErrDamaged) {
				t.Errorf("%s: got %v", name, err)
			}
		}
	}
}

func TestABadKeyFileIsNamedAndNotQuoted(t *testing.T) {
	t.Parallel()
	key := testkit.Must(age.GenerateX25519Identity())
	for _, text := range []string{"", key.String()[:60], key.Recipient().String(), key.String() + "\n" + key.String()} {
		_, err := Open("file:///archive", Options{KeyFile: writeFile(t, text)})
		if testkit.WantText(t, err, "exactly one secret key"); strings.Contains(err.Error(), key.String()[20:40]) {
			t.Errorf("%v quotes the key", err)
		}
	}
	// The key itself is given by mistake.
	if _, err := Open("file:///archive", Options{KeyFile: key.String()}); err == nil || strings.Contains(err.Error(), key.String()) {
		t.Errorf("got %v", err)
	}
}
