package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"time"
)

// pack returns a gzipped tar file that holds a program and its documents in dir.
func pack(dir string, modified time.Time, program string, documents []string) ([]byte, error) {
	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	files := tar.NewWriter(compressed)
	for _, path := range append([]string{program}, documents...) {
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		header := &tar.Header{Name: dir + "/" + filepath.Base(path), Size: int64(len(content)), Mode: 0o644, ModTime: modified}
		if path == program {
			header.Mode = 0o755
		}
		if err := files.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := files.Write(content); err != nil {
			return nil, err
		}
	}
	err := errors.Join(files.Close(), compressed.Close())
	return archive.Bytes(), err
}
