package logstore

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"
	"go.etcd.io/bbolt"

	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
)

// writeSeed makes each kind of write.
func writeSeed(f *testing.F, s *Store, entryBytes int) {
	testkit.Check(f, s.StoreLogs(entries(1, 4, 5)))
	testkit.Check(f, s.DeleteRange(4, 4))
	testkit.Check(f, s.SetUint64([]byte(keyTerm), 2))
	testkit.Check(f, s.StoreLogs(entries(4, 9, entryBytes)))
}

// checkUsable wants a log that has opened to take a write, and to be the same when it is opened again.
func checkUsable(t *testing.T, s *Store, reopen func() (*Store, error)) {
	if _, last := s.Bounds(); last > 0 && last < 1<<60 {
		testkit.Check(t, s.StoreLog(&raft.Log{Index: last + 1, Term: testkit.Must(s.Read(last)).Term}))
	}
	want := contents(t, s)
	testkit.Check(t, s.Close())
	s, err := reopen()
	testkit.Check(t, err)
	defer s.Close()
	if got := contents(t, s); got != want {
		t.Fatalf("the log held %s, and now holds %s", want, got)
	}
}

// resealed returns a segment in which the frames have the right checksums.
func resealed(content []byte) []byte {
	content = bytes.Clone(content)
	for rest := content; len(rest) >= frameHeaderBytes; {
		size := min(binary.BigEndian.Uint64(rest[checksumEnd+9:]), uint64(len(rest)-frameHeaderBytes))
		f := frame(rest[:frameHeaderBytes+size])
		f.seal(nil, f.number())
		rest = rest[len(f):]
	}
	return content
}

// FuzzSegments opens and salvages a log of two files.
func FuzzSegments(f *testing.F) {
	mem := vfs.NewMem()
	s := testkit.Must(openOn(mem, 0))
	writeSeed(f, s, 1)
	testkit.Check(f, s.backend.(*segmentLog).startSegment(2))
	testkit.Check(f, s.StoreLogs(entries(10, 10, 5)))
	testkit.Check(f, s.Close())
	written := func(i int) []byte { return bytes.TrimRight(readFile(mem, segmentFiles(mem)[i]), "\x00") }
	f.Add(written(0), written(1), uint8(7), true)
	f.Add(written(0), written(1)[:40], uint8(5), false)
	f.Add([]byte{}, written(1), uint8(0), true)

	f.Fuzz(func(t *testing.T, first, second []byte, synced uint8, reseal bool) {
		mem := vfs.NewMem()
		testkit.Check(t, mem.MkdirAll("/raft", 0o700))
		files := map[string][]byte{SyncCounterPath("/raft"): encodeSyncCount(uint64(synced))}
		for i, content := range [][]byte{first, second} {
			if reseal {
				content = resealed(content)
			}
			files[fmt.Sprintf("/raft/"+segmentName, i+1)] = content
		}
		for path, content := range files {
			writeFile(t, mem, path, bytes.Clone(content))
		}
		if s, err := openOn(mem, 2); err == nil {
			contents(t, s)
			testkit.Check(t, s.Close())
		}
		open := func() (*Store, error) {
			return Open("/raft", Options{Disk: store.Options{FS: mem}, OnFailure: func(err error) { t.Error(err) }})
		}
		if s, err := open(); err == nil {
			checkUsable(t, s, open)
		}
	})
}

// FuzzBolt opens a file. bbolt must not crash on one that checkBolt lets through.
func FuzzBolt(f *testing.F) {
	const pageBytes = 1024 // Small pages give a short file a tree with branches.
	path := filepath.Join(f.TempDir(), "raft.db")
	testkit.Check(f, testkit.Must(bbolt.Open(path, 0o600, &bbolt.Options{PageSize: pageBytes})).Close())
	open := func() (*Store, error) { return Open(path, Options{Kind: Bolt, OnFailure: func(error) {}}) }
	s := testkit.Must(open())
	writeSeed(f, s, pageBytes/4)
	testkit.Check(f, s.Close())
	file := testkit.Must(os.ReadFile(path))
	file = file[:len(bytes.TrimRight(file, "\x00"))+2*pageBytes]
	f.Add(uint16(0), []byte{}, uint16(0))
	for page := range uint16(len(file) / pageBytes) {
		f.Add(page*pageBytes+pageHeaderBytes, []byte{1}, uint16(0))
	}

	// The input is an overwrite and a cut, since an insertion would put every later page out of place.
	f.Fuzz(func(t *testing.T, at uint16, patch []byte, cut uint16) {
		damaged := bytes.Clone(file)
		copy(damaged[int(at)%len(file):], patch)
		testkit.Check(t, os.WriteFile(path, damaged[:len(file)-int(cut)%len(file)], 0o600))
		if s, err := open(); err == nil {
			checkUsable(t, s, open)
		} else if len(patch) == 0 && cut == 0 {
			t.Fatal(err)
		}
	})
}
