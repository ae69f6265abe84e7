package httpapi

import (
	"net/http"
	"reflect"
	"strconv"

	"github.com/logd/logd/internal/protocol/wire"
)

// download sends its headers with the first byte, so that an earlier error can still be sent as a
// problem document.
type download struct {
	*exchange
	mediaType string
	size      int64
	started   bool
}

func serveDownload(x *exchange) error {
	in := reflect.New(x.op.In).Interface()
	if err := x.decode(in, x.body); err != nil {
		return err
	}
	d := &download{exchange: x, mediaType: wire.BytesType, size: -1}
	err := x.backend.Download(x.r.Context(), wire.Request{Op: x.op, In: in}, d)
	if err != nil && d.started {
		if x.r.Context().Err() == nil {
			x.cfg.Logger.Warn("a download was cut short", "route", x.op.Path, "error", err)
		}
		panic(http.ErrAbortHandler) // Returning would end the reply as if it were complete.
	}
	return err
}

func (d *download) Announce(mediaType string, size int64) {
	if d.size = size; d.r.Header.Get("Accept") != wire.BytesType {
		d.mediaType = mediaType
	}
}

func (d *download) Write(p []byte) (int, error) {
	if !d.started {
		d.started = true
		d.w.Header().Set("Content-Type", d.mediaType)
		if d.size >= 0 {
			d.w.Header().Set("Content-Length", strconv.FormatInt(d.size, 10))
		}
	}
	d.startWriting()
	return d.w.Write(p)
}
