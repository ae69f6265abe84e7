package store

import (
	"context"
	"errors"
	"strings"

	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// VerifyFile checks every block of one of a store's files against its checksum,
// if it is a table. Pebble checks the other files when it opens them.
func VerifyFile(fs vfs.FS, path string) error {
	if !strings.HasSuffix(path, ".sst") {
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
	opts := (&DB{opts: Options{FS: fs}}).pebbleOptions()
	opts.EnsureDefaults()
	table, err := sstable.NewReader(context.Background(), readable, opts.MakeReaderOptions())
	if err != nil {
		_ = readable.Close()
		return err
	}
	return errors.Join(table.ValidateBlockChecksums(), table.Close())
}
