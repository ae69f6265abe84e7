package store

import (
	"context"
	"errors"
	"strings"

	"github.com/cockroachdb/pebble/v2/objstorage"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/blob"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/sstable/colblk"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// VerifyFile checks every block of one of a store's files against its checksum,
// if it is a table or a blob file. Pebble checks the others when it opens them.
func VerifyFile(fs vfs.FS, path string) error {
	if !IsDataFile(path) {
		return nil
	}
	file, err := fs.Open(path)
	if err != nil {
		return err
	}
	readable, err := sstable.NewSimpleReadable(file)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	if strings.HasSuffix(path, blobSuffix) {
		return errors.Join(verifyBlobs(readable), readable.Close())
	}
	opts := (&DB{opts: Options{FS: fs}}).pebbleOptions()
	opts.EnsureDefaults()
	table, err := sstable.NewReader(context.Background(), readable, opts.MakeReaderOptions())
	if err != nil {
		_ = readable.Close()
		return err
	}
	return errors.Join(table.ValidateBlockChecksums(), table.Close())
}

// verifyBlobs reads every byte of a blob file: its footer, its index and the blocks that
// the index lists. Pebble has no function for this, and does not export the index decoder.
// The index is a count of virtual blocks, a column of those, and a column of offsets.
func verifyBlobs(readable objstorage.Readable) error {
	ctx := context.Background()
	file, err := blob.NewFileReader(ctx, readable, blob.FileReaderOptions{})
	if err != nil {
		return err
	}
	env := block.ReadEnv{BufferPool: new(block.BufferPool)}
	env.BufferPool.Init(3)
	defer env.BufferPool.Release()
	index, err := file.ReadIndexBlock(ctx, env, nil)
	if err != nil {
		return err
	}
	defer index.Release()

	const countBytes, offsetsColumn = 4, 1
	var columns colblk.BlockDecoder
	columns.Init(index.BlockData(), countBytes)
	offsets := colblk.DecodeColumn(&columns, offsetsColumn, columns.Rows()+1, colblk.DataTypeUint, colblk.DecodeUnsafeUints)
	for i := range columns.Rows() {
		handle := block.Handle{Offset: offsets.At(i), Length: offsets.At(i+1) - offsets.At(i) - block.TrailerLen}
		values, err := file.ReadValueBlock(ctx, env, nil, handle)
		if err != nil {
			return err
		}
		values.Release()
	}
	return nil
}
