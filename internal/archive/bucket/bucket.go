// Package bucket stores named, immutable objects under a prefix of an object store or a directory.
package bucket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"
)

var (
	// ErrNotFound says that no object has the key.
	ErrNotFound = errors.New("no such object")
	// ErrKey says that the archive needs another key file than was given, or none.
	ErrKey = errors.New("wrong or missing key")
	// ErrDamaged says that an object is not as it was written.
	ErrDamaged = errors.New("it is damaged")
)

// ToEnd is the length that makes Get read the rest of an object.
const ToEnd = -1

// Bucket is safe for concurrent use. A key is a path with slashes, relative to the bucket's
// prefix, and none of its parts is empty or starts with a dot.
type Bucket interface {
	// Put stores size bytes durably, replacing any object with that key. After a failure or a
	// crash, the object is either whole or as it was.
	Put(ctx context.Context, key string, body io.Reader, size int64) error
	// Get reads length bytes from offset, or fewer if the object ends first.
	Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error)
	// List returns the first objects whose keys start with prefix and sort after the key
	// after, in order. If there are more, the page is not empty.
	List(ctx context.Context, prefix, after string) (page []Object, more bool, err error)
	// Delete succeeds if there is no such object.
	Delete(ctx context.Context, key string) error
}

// Object is an item of a listing.
type Object struct {
	Key string
	// Size is what the object takes in the bucket, with any encryption.
	Size int64
	// Modified is by the bucket's clock.
	Modified time.Time
}

// Options configures Open.
type Options struct {
	// KeyFile holds the age key that encrypts every object. By default none is encrypted.
	KeyFile string
	// Getenv gives the AWS_* variables. The default is os.Getenv.
	Getenv func(string) string
}

// Open returns the bucket at a URL. It sends no request, so it succeeds while the bucket is away.
func Open(location string, opts Options) (Bucket, error) {
	// These errors quote no part of the URL, which may hold a password by mistake.
	u, err := url.Parse(location)
	if err != nil {
		return nil, errors.New("the archive's URL is malformed; give s3://BUCKET/PREFIX or file:///DIRECTORY, and write % as %25")
	}
	if u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return nil, errors.New("an archive's URL cannot have a user, a password, a query or a fragment")
	}
	if u.Scheme == "file" && u.Host == "" && filepath.IsAbs(u.Path) {
		return withKey(Dir(u.Path), opts.KeyFile)
	}
	if u.Scheme == "s3" {
		if opts.Getenv == nil {
			opts.Getenv = os.Getenv
		}
		b, err := openS3(u, opts.Getenv)
		if err != nil {
			return nil, err
		}
		return withKey(b, opts.KeyFile)
	}
	return nil, errors.New("the archive's URL is neither s3://BUCKET/PREFIX nor file:///DIRECTORY")
}

func checkKey(key string) error {
	if !fs.ValidPath(key) || strings.Contains("/"+key, "/.") {
		return fmt.Errorf("%q is not an object's key", key)
	}
	return nil
}

// ListAll returns every page of a listing.
func ListAll(ctx context.Context, b Bucket, prefix, after string) (all []Object, _ error) {
	for {
		page, more, err := b.List(ctx, prefix, after)
		if err != nil {
			return nil, err
		}
		if all = append(all, page...); !more {
			return all, nil
		}
		after = page[len(page)-1].Key
	}
}

// ReadAll returns a whole object, or an error if it has more than maxBytes.
func ReadAll(ctx context.Context, b Bucket, key string, maxBytes int64) ([]byte, error) {
	body, err := b.Get(ctx, key, 0, ToEnd)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, maxBytes+1))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", key, err)
	}
	if int64(len(data)) > maxBytes {
		return nil, fmt.Errorf("%s has more than %d bytes", key, maxBytes)
	}
	return data, nil
}
