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
)

// bbolt trusts its file. Damage to the tree makes it fault, on a goroutine of
// its own while it opens the file, where nothing can recover. And when one of
// the two roots is damaged it uses the other, which may silently undo the last
// write: an acknowledged entry, or a vote. So the tree is checked first, without
// bbolt. The layout is that of bbolt's format 2, in the machine's byte order.
const (
	pageHeaderBytes   = 16 // ID, flags, count of elements, count of further pages.
	elementBytes      = 16
	bucketHeaderBytes = 16 // Root page, or zero if a page follows in place.
	metaBytes         = 56 // Its checksum follows.

	branchPage = 1
	leafPage   = 2
)

var native = binary.NativeEndian

// guard turns a panic or a memory fault in bbolt, from damage done while the file
// is open, into an error. Defer what it returns.
func guard(err *error) func() {
	before := debug.SetPanicOnFault(true)
	return func() {
		debug.SetPanicOnFault(before)
		if p := recover(); p != nil {
			*err = damage("%v", p)
		}
	}
}

func damage(format string, args ...any) error {
	return fmt.Errorf("the file is damaged: "+format, args...)
}

// boltSurvey is what a walk through a file found.
type boltSurvey struct {
	// first and last are the outermost keys of the log, without its end mark.
	first, last uint64
	hasEnd      bool
	hasState    bool
}

type boltWalker struct {
	boltSurvey
	file      *os.File
	pageBytes uint64
	seen      []bool // By page.
}

// surveyBolt checks the structure of a file, if there is one.
func surveyBolt(path string) (boltSurvey, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return boltSurvey{}, nil
	}
	if err != nil {
		return boltSurvey{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.Size() == 0 {
		return boltSurvey{}, err
	}
	w := boltWalker{file: file}
	root, err := w.readRoot(uint64(info.Size()))
	if err == nil {
		err = w.walkTree(root, nil, nil, w.visitBucket)
	}
	if err == nil && w.hasState && !w.hasEnd {
		err = damage("the end of the log is missing")
	}
	return w.boltSurvey, err
}

// readRoot needs both roots whole. Each lies within one sector, so a crash
// cannot tear it.
func (w *boltWalker) readRoot(fileBytes uint64) (root uint64, err error) {
	var pages, newest uint64
	for page := range uint64(2) {
		meta := make([]byte, metaBytes+8)
		_, err := w.file.ReadAt(meta, int64(page*w.pageBytes+pageHeaderBytes))
		sum := fnv.New64a()
		_, _ = sum.Write(meta[:metaBytes])
		if err != nil || sum.Sum64() != native.Uint64(meta[metaBytes:]) || native.Uint32(meta[8:]) == 0 {
			return 0, errors.Join(damage("its header does not match its checksum"), err)
		}
		w.pageBytes = uint64(native.Uint32(meta[8:]))
		if transaction := native.Uint64(meta[48:]); transaction >= newest {
			root, pages, newest = native.Uint64(meta[16:]), native.Uint64(meta[40:]), transaction
		}
	}
	if pages > fileBytes/w.pageBytes {
		return 0, damage("it has %d of its %d bytes", fileBytes, pages*w.pageBytes)
	}
	w.seen = make([]bool, pages)
	return root, nil
}

type leafVisitor func(isBucket bool, key, value []byte) error

// walkTree visits the subtree at page id, whose keys must lie in [from, before).
func (w *boltWalker) walkTree(id uint64, from, before []byte, visit leafVisitor) error {
	header := make([]byte, pageHeaderBytes)
	if id < 2 || id >= uint64(len(w.seen)) {
		return damage("it refers to page %d", id)
	}
	if _, err := w.file.ReadAt(header, int64(id*w.pageBytes)); err != nil {
		return err
	}
	count := 1 + uint64(native.Uint32(header[12:]))
	for i := range count {
		if native.Uint64(header) != id || id+i >= uint64(len(w.seen)) || w.seen[id+i] {
			return damage("page %d is out of place", id)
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
	malformed := damage("a page is malformed")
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
			return damage("its keys are out of order")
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
		return damage("a bucket is malformed")
	}
	if root := native.Uint64(value); root != 0 {
		return w.walkTree(root, nil, nil, w.visitRow)
	}
	return w.walkPage(value[bucketHeaderBytes:], nil, nil, w.visitRow)
}

func (w *boltWalker) visitRow(isBucket bool, key, _ []byte) error {
	switch {
	case !isBucket && bytes.Equal(key, stateKey):
		w.hasState = true
	case isBucket || len(key) != 8:
		return damage("it holds an unknown key")
	case binary.BigEndian.Uint64(key) == endKey:
		w.hasEnd = true
	default:
		w.first = binary.BigEndian.Uint64(key)
		w.last = max(w.last, w.first)
	}
	return nil
}
