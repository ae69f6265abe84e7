package snapshot

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"regexp"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/go-json-experiment/json/v1"

	"github.com/logd/logd/internal/store"
)

// A stream consists of the magic text, a version, the length and the checksum of a JSON
// list of files, that list, the files' contents, and the SHA-256 of everything before it.
const (
	magic       = "logdsnap"
	version     = 1
	prefixBytes = len(magic) + 3*4

	// maxListBytes is room for three million files, or some 15 TiB of store.
	maxListBytes    = 128 << 20
	copyBufferBytes = 256 << 10
)

// ErrDamaged marks a stream that is cut short, altered, or not a snapshot.
var ErrDamaged = errors.New("the snapshot is incomplete or damaged")

// fileName matches the names that Pebble gives, and no path.
var fileName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$`)

type header struct {
	Files []file `json:"files"`
}

type file struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
}

func (h header) fileBytes() (n int64) {
	for _, f := range h.Files {
		n += f.Size
	}
	return n
}

func (h header) encode() []byte {
	list, _ := json.Marshal(h) // Strings and numbers cannot fail.
	return encodeList(list)
}

func encodeList(list []byte) []byte {
	b := []byte(magic)
	for _, n := range [...]uint32{version, uint32(len(list)), crc32.ChecksumIEEE(list)} {
		b = binary.BigEndian.AppendUint32(b, n)
	}
	return append(b, list...)
}

func readHeader(r io.Reader) (h header, err error) {
	var prefix, list bytes.Buffer
	if err := copyExactly(&prefix, r, int64(prefixBytes), nil); err != nil {
		return h, err
	}
	number := func(i int) uint32 { return binary.BigEndian.Uint32(prefix.Bytes()[len(magic)+4*i:]) }
	switch {
	case !bytes.HasPrefix(prefix.Bytes(), []byte(magic)) || number(1) > maxListBytes:
		return h, fmt.Errorf("%w: it does not start as one does", ErrDamaged)
	case number(0) != version:
		return h, fmt.Errorf("%w, or from a newer logd: it has version %d, not %d", ErrDamaged, number(0), version)
	}
	if err := copyExactly(&list, r, int64(number(1)), nil); err != nil {
		return h, err
	}
	if crc32.ChecksumIEEE(list.Bytes()) != number(2) || json.Unmarshal(list.Bytes(), &h) != nil {
		return h, fmt.Errorf("%w: its list of files is unreadable", ErrDamaged)
	}
	for _, f := range h.Files {
		if !fileName.MatchString(f.Name) || f.Size < 0 {
			return h, fmt.Errorf("%w: it lists %q with %d bytes", ErrDamaged, f.Name, f.Size)
		}
	}
	return h, nil
}

func copyExactly(w io.Writer, r io.Reader, size int64, buffer []byte) error {
	n, err := io.CopyBuffer(w, io.LimitReader(r, size), buffer)
	if err == nil && n < size || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: it ends early", ErrDamaged)
	}
	return err
}

// Unpack reads one stream, and nothing beyond it, into the new directory dir. On success
// the files are verified and synced. On failure dir is removed.
func Unpack(r io.Reader, fs vfs.FS, dir string) (err error) {
	sum := sha256.New()
	summed := io.TeeReader(r, sum)
	h, err := readHeader(summed)
	if err != nil {
		return err
	}
	if err := errors.Join(fs.RemoveAll(dir), fs.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, fs.RemoveAll(dir))
		}
	}()
	buffer := make([]byte, copyBufferBytes)
	for _, f := range h.Files {
		out, err := fs.Create(fs.PathJoin(dir, f.Name), vfs.WriteCategoryUnspecified)
		if err != nil {
			return err
		}
		if err = copyExactly(out, summed, f.Size, buffer); err == nil {
			err = out.Sync()
		}
		if err := errors.Join(err, out.Close()); err != nil {
			return err
		}
	}
	var claimed bytes.Buffer
	if err := copyExactly(&claimed, r, sha256.Size, nil); err != nil {
		return err
	}
	if !bytes.Equal(claimed.Bytes(), sum.Sum(nil)) {
		return fmt.Errorf("%w: its checksum does not match", ErrDamaged)
	}
	return errors.Join(store.SyncDir(fs, dir), store.SyncDir(fs, fs.PathDir(dir)))
}
