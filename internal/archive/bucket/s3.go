package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

const (
	// s3PageKeys is the most keys that S3 lists in one reply.
	s3PageKeys = 1000
	// s3Attempts is how often a request is sent. It is low, since callers retry too.
	s3Attempts = 3
)

// s3 is a prefix in a bucket of an S3 server.
type s3 struct {
	client      *minio.Client
	credentials *credentials.Credentials
	name        string
	// prefix is empty, or ends in a slash.
	prefix string
}

func openS3(u *url.URL, getenv func(string) string) (*s3, error) {
	b := &s3{name: u.Host}
	if err := s3utils.CheckValidBucketName(b.name); err != nil {
		return nil, fmt.Errorf("archive %q: %w", u, err)
	}
	if prefix := strings.Trim(u.Path, "/"); prefix != "" {
		if b.prefix = prefix + "/"; checkKey(prefix) != nil {
			return nil, fmt.Errorf("archive %q: a part of its prefix is empty, or starts with a dot", u)
		}
	}
	// The error does not quote the endpoint, which may hold a password.
	endpoint, err := url.Parse(cmp.Or(getenv("AWS_ENDPOINT_URL_S3"), getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com"))
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Host == "" ||
		endpoint.User != nil || strings.Trim(endpoint.Path, "/")+endpoint.RawQuery != "" {
		return nil, errors.New("AWS_ENDPOINT_URL must be https://HOST or http://HOST, with an optional port and nothing else")
	}
	if b.credentials, err = findCredentials(getenv); err != nil {
		return nil, err
	}
	b.client, err = minio.New(endpoint.Host, &minio.Options{
		Creds: b.credentials, Secure: endpoint.Scheme == "https", MaxRetries: s3Attempts,
		Region: cmp.Or(getenv("AWS_REGION"), getenv("AWS_DEFAULT_REGION")),
	})
	if err != nil {
		return nil, fmt.Errorf("AWS_ENDPOINT_URL: %w", err)
	}
	return b, nil
}

// failure names a failed request. It blanks the secrets, in case the reply quotes the request.
func (b *s3) failure(verb, key string, err error) error {
	if reply, ok := errors.AsType[minio.ErrorResponse](err); ok {
		text := fmt.Sprintf("%s: %v", reply.Code, reply)
		secrets, _ := b.credentials.GetWithContext(b.client.CredContext())
		for _, secret := range []string{secrets.SecretAccessKey, secrets.SessionToken} {
			if secret != "" {
				text = strings.ReplaceAll(text, secret, "[secret]")
			}
		}
		if err = errors.New(text); reply.Code == minio.NoSuchKey {
			err = ErrNotFound
		}
	}
	return fmt.Errorf("%s s3://%s/%s%s: %w", verb, b.name, b.prefix, key, err)
}

func (b *s3) Put(ctx context.Context, key string, body io.Reader, size int64) error {
	if err := checkKey(key); err != nil {
		return err
	}
	// Every S3 server checks an MD5, while the newer checksums and chunked signatures vary. It
	// also makes the library hold each part in memory, so that it can send one again.
	opts := minio.PutObjectOptions{SendContentMd5: true, DisableContentSha256: true}
	if _, err := b.client.PutObject(ctx, b.name, b.prefix+key, &exactReader{body, size}, size, opts); err != nil {
		return b.failure("write", key, err)
	}
	return nil
}

func (b *s3) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	if err := checkKey(key); err != nil {
		return nil, err
	}
	var opts minio.GetObjectOptions
	if length != ToEnd {
		opts.Set("Range", fmt.Sprintf("bytes=%d-%d", offset, offset+max(length, 1)-1))
	} else if offset > 0 {
		opts.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	body, _, header, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, b.prefix+key, opts)
	switch {
	case minio.ToErrorResponse(err).StatusCode == http.StatusRequestedRangeNotSatisfiable:
		return http.NoBody, nil
	case err != nil:
		return nil, b.failure("read", key, err)
	case offset > 0 && header.Get("Content-Length") != "0" && !strings.HasPrefix(header.Get("Content-Range"), fmt.Sprintf("bytes %d-", offset)):
		return nil, errors.Join(b.failure("read", key, errors.New("the server did not send the range that was asked for")), body.Close())
	case length == ToEnd:
		return body, nil
	}
	return readCloser{io.LimitReader(body, length), body}, nil
}

func (b *s3) List(ctx context.Context, prefix, after string) (page []Object, more bool, _ error) {
	opts := minio.ListObjectsOptions{Prefix: b.prefix + prefix, Recursive: true, MaxKeys: s3PageKeys, FetchOwner: new(false)}
	// SeaweedFS ignores the prefix if the listing starts outside it.
	if after != "" && strings.HasPrefix(after, prefix) {
		opts.StartAfter = b.prefix + after
	} else if after > prefix {
		return nil, false, nil
	}
	for o := range b.client.ListObjectsIter(ctx, b.name, opts) {
		if o.Err != nil {
			return nil, false, b.failure("list", prefix, o.Err)
		}
		// The reply's last key only shows that there are more, which saves a request.
		if more = len(page) == s3PageKeys-1; more {
			break
		}
		if key := strings.TrimPrefix(o.Key, b.prefix); key > after && checkKey(key) == nil { // Some servers list folders.
			page = append(page, Object{key, o.Size, o.LastModified})
		}
	}
	if err := ctx.Err(); err != nil { // The library then ends a listing as if it were whole.
		return nil, false, b.failure("list", prefix, err)
	}
	byKey := func(a, b Object) int { return strings.Compare(a.Key, b.Key) }
	if more && !slices.IsSortedFunc(page, byKey) {
		return nil, false, b.failure("list", prefix, errors.New("the server does not list keys in order, so a page could miss some"))
	}
	slices.SortFunc(page, byKey)
	return page, more, nil
}

func (b *s3) Delete(ctx context.Context, key string) error {
	if err := checkKey(key); err != nil {
		return err
	}
	err := b.client.RemoveObject(ctx, b.name, b.prefix+key, minio.RemoveObjectOptions{})
	if err != nil && minio.ToErrorResponse(err).Code != minio.NoSuchKey {
		return b.failure("delete", key, err)
	}
	return nil
}
