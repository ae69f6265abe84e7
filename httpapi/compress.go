package httpapi

import (
	"bytes"
	"compress/gzip"
	"net/http"
	"strings"

	"github.com/klauspost/compress/gzhttp"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/httpwire"
	"github.com/logd/logd/internal/protocol/validate"
)

const encodingHeader = "Content-Encoding"

// isGzipped refuses a body in any other encoding.
func isGzipped(header http.Header) (bool, error) {
	switch encoding := strings.Join(header.Values(encodingHeader), ", "); strings.ToLower(encoding) {
	case "", "identity":
		return false, nil
	case "gzip", "x-gzip":
		return true, nil
	default:
		return false, validate.Invalid(encodingHeader, "%.40q is not supported; send the body as it is, or with gzip", encoding)
	}
}

// inflate replaces the gzipped body with its content.
func (x *exchange) inflate() error {
	r, err := gzip.NewReader(bytes.NewReader(x.body))
	if err == nil {
		x.body, err = x.readAll(r, -1)
	}
	if err != nil && api.CodeOf(err) == "" {
		return validate.Invalid("body", "its %s says gzip, but it does not inflate: %v", encodingHeader, err)
	}
	return err
}

// withCompression gzips large text replies for callers that accept it. It leaves streams alone, since
// each would hold a compressor for as long as it is open.
func withCompression(h http.HandlerFunc) http.Handler {
	wrap, err := gzhttp.NewWrapper(
		gzhttp.MinSize(minCompressedBytes), gzhttp.CompressionLevel(gzip.BestSpeed), gzhttp.EnableZstd(false),
		gzhttp.ContentTypeFilter(func(contentType string) bool {
			media := mediaType(contentType)
			return media == httpwire.JSONType || strings.HasPrefix(media, "text/") && media != sseType
		}))
	if err != nil {
		panic(err) // The options are constants.
	}
	return wrap(h)
}
