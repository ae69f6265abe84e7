package logstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"runtime/debug"

	"github.com/hashicorp/go-msgpack/v2/codec"
	"github.com/hashicorp/raft"
)

// bbolt trusts its file. A damaged tree makes it fault while it opens the file, on its own
// goroutine, where nothing can recover. And if one of the two meta pages is damaged it
// uses the other, which may silently undo the last write: an acknowledged entry, or a
// vote. So the tree is checked first, without bbolt. The layout is bbolt's format 2, in
// the machine's byte order.
const (
	pageHeaderBytes   = 16 // ID, flags, count of elements, count of further pages.
	elementBytes      = 16
	bucketHeaderBytes = 16 // Root page, or zero if a page follows in place.
	metaBytes         = 56 // Its checksum follows.

	branchPage = 1
	leafPage   = 2
)

var native = binary.NativeEndian

// catchFaults turns a panic or a memory fault in bbolt into an error. They come from
// damage done while the file is open. Defer the function that it returns.
func catchFaults(err *error) func() {
	before := debug.SetPanicOnFault(true)
	return func() {
		debug.SetPanicOnFault(before)
		if p := recover(); p != nil {
			*err = errDamaged("%v", p)
		}
	}
}

func errDamaged(format string, args ...any) error {
	return fmt.Errorf("the file is damaged: "+format, args...)
}

// boltContents is what checkBolt found in a file.
type boltContents struct {
	// first and last are the lowest and highest key of the log, apart from endKey.
	first, last uint64
	hasEnd      bool
	hasState    bool
	// malformed has the keys of the rows that cannot be decoded. raft-boltdb must not be given one,
	// because it allocates whatever length a row claims.
	malformed map[uint64]bool
}

type boltWalker struct {
	boltContents
	file      *os.File
	pageBytes uint64
	seen      []bool // By page.
	msgpack   codec.MsgpackHandle
}

// checkBolt checks the structure of a file, if there is one.
func checkBolt(path string) (boltContents, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return boltContents{}, nil
	}
	if err != nil {
		return boltContents{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.Size() == 0 {
		return boltContents{}, err
	}
	w := boltWalker{file: file, boltContents: boltContents{malformed: map[uint64]bool{}}}
	root, err := w.readRoot(uint64(info.Size()))
	if err == nil {
		err = w.walkTree(root, nil, nil, w.visitBucket)
	}
	if err == nil && w.hasState && !w.hasEnd {
		err = errDamaged("the end of the log is missing")
	}
	return w.boltContents, err
}

// readRoot returns the newest root page. Both meta pages must be intact: each lies within
// one sector, so a crash cannot tear it.
func (w *boltWalker) readRoot(fileBytes uint64) (root uint64, err error) {
	var pages, newest uint64
	for page := range uint64(2) {
		meta := make([]byte, metaBytes+8)
		_, err := w.file.ReadAt(meta, int64(page*w.pageBytes+pageHeaderBytes))
		sum := fnv.New64a()
		_, _ = sum.Write(meta[:metaBytes])
		if err != nil || sum.Sum64() != native.Uint64(meta[metaBytes:]) || native.Uint32(meta[8:]) == 0 {
			return 0, errors.Join(errDamaged("its header does not match its checksum"), err)
		}
		w.pageBytes = uint64(native.Uint32(meta[8:]))
		if transaction := native.Uint64(meta[48:]); transaction >= newest {
			root, pages, newest = native.Uint64(meta[16:]), native.Uint64(meta[40:]), transaction
		}
	}
	if pages > fileBytes/w.pageBytes {
		return 0, errDamaged("it has %d of its %d bytes", fileBytes, pages*w.pageBytes)
	}
	w.seen = make([]bool, pages)
	return root, nil
}

type leafVisitor func(isBucket bool, key, value []byte) error

// walkTree visits the subtree at page id, whose keys must lie in [from, before).
func (w *boltWalker) walkTree(id uint64, from, before []byte, visit leafVisitor) error {
	header := make([]byte, pageHeaderBytes)
	if id < 2 || id >= uint64(len(w.seen)) {
		return errDamaged("it refers to page %d", id)
	}
	if _, err := w.file.ReadAt(header, int64(id*w.pageBytes)); err != nil {
		return err
	}
	count := 1 + uint64(native.Uint32(header[12:]))
	for i := range count {
		if native.Uint64(header) != id || id+i >= uint64(len(w.seen)) || w.seen[id+i] {
			return errDamaged("page %d is out of place", id)
		}
		w.seen[id+i] = true
	}
	page := make([]byte, count*w.pageBytes)
	if _, err := w.file.ReadAt(page, int64(id*w.pageBytes)); err != nil {
		return err
	}
	return w.walkPage(page, from, before, visit)
}

func (w *boltWalker) walkPage(page, from, before []byte, visit leafVisitor) error {
	malformed := errDamaged("a page is malformed")
	if len(page) < pageHeaderBytes {
		return malformed
	}
	kind, count := native.Uint16(page[8:]), int(native.Uint16(page[10:]))
	if kind != leafPage && (kind != branchPage || count == 0) || pageHeaderBytes+count*elementBytes > len(page) {
		return malformed
	}
	// Backwards, since each key bounds the subtree before it.
	for i := count - 1; i >= 0; i-- {
		element := page[pageHeaderBytes+i*elementBytes:]
		field := func(i int) uint64 { return uint64(native.Uint32(element[4*i:])) }
		start, keyBytes, valueBytes := field(0), field(1), uint64(0)
		if kind == leafPage {
			start, keyBytes, valueBytes = field(1), field(2), field(3)
		}
		if keyBytes == 0 || start+keyBytes+valueBytes > uint64(len(element)) {
			return malformed
		}
		key := element[start : start+keyBytes]
		if bytes.Compare(key, from) < 0 || before != nil && bytes.Compare(key, before) >= 0 {
			return errDamaged("its keys are out of order")
		}
		var err error
		if kind == leafPage {
			err = visit(field(0)&1 != 0, key, element[start+keyBytes:][:valueBytes])
		} else {
			err = w.walkTree(native.Uint64(element[8:]), key, before, visit)
		}
		if err != nil {
			return err
		}
		before = key
	}
	return nil
}

func (w *boltWalker) visitBucket(isBucket bool, _, value []byte) error {
	if !isBucket || len(value) < bucketHeaderBytes {
		return errDamaged("a bucket is malformed")
	}
	if root := native.Uint64(value); root != 0 {
		return w.walkTree(root, nil, nil, w.visitRow)
	}
	return w.walkPage(value[bucketHeaderBytes:], nil, nil, w.visitRow)
}

func (w *boltWalker) visitRow(isBucket bool, key, value []byte) error {
	switch {
	case !isBucket && bytes.Equal(key, stateKey):
		w.hasState = true
	case isBucket || len(key) != 8:
		return errDamaged("it holds an unknown key")
	case binary.BigEndian.Uint64(key) == endKey:
		w.hasEnd = true
	default:
		w.first = binary.BigEndian.Uint64(key)
		w.last = max(w.last, w.first)
		if codec.NewDecoderBytes(value, &w.msgpack).Decode(new(raft.Log)) != nil {
			w.malformed[w.first] = true
		}
	}
	return nil
}
