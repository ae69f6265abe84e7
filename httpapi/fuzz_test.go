package httpapi

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/httpapi/internal/httpops"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/httpwire"
	"github.com/logd/logd/internal/protocol/wire"
)

// refusingBackend checks a batch as a node does and then refuses everything, so that a
// fuzzer spends its time in the decoders.
type refusingBackend struct{}

func (d refusingBackend) Download(ctx context.Context, req wire.Request, _ io.Writer) error {
	_, err := d.Call(ctx, req)
	return err
}

func (refusingBackend) Call(_ context.Context, req wire.Request) (any, error) {
	if batch, ok := req.In.(*encoded.Batch); ok {
		if err := batch.Check(); err != nil {
			return nil, err
		}
	}
	return nil, api.ErrForbidden.Errorf("decoded")
}

func FuzzRequest(f *testing.F) {
	all := httpops.All()
	mediaTypes := []string{"", httpwire.BinaryType, cloudEventType, cloudEventBatchType, httpwire.JSONType}
	for i := range all {
		f.Add(uint8(i), uint8(0), "1", "", "")
		f.Add(uint8(i), uint8(0), "%41", "after=1&type=a&type=b&wait=7d&since=5ms", "")
		f.Add(uint8(i), uint8(0), "1", "", `{"start":{"since":1,"by":"time"},"backoff":{"max":"1s"},"topics":["t"]}`)
		f.Add(uint8(i), uint8(0), "1", "", `{"instance":"i","leases":["a",{"lease":"b","to":1}]}`)
	}
	commit, appendOp := uint8(slices.Index(all, wire.Commit.Op)), uint8(slices.Index(all, httpops.Append))
	f.Add(commit, uint8(0), "t", "", `{"records":[{"topic":"t","value":{}}],"conditions":[{"topic":"t","tags":["a"]}],"acks":["x"]}`)
	f.Add(commit, uint8(1), "t", "", "\x01\x00\x00\x00\x0a\x00\x01\x02\x01t\x01\x00\x00\x00\x00")
	f.Add(appendOp, uint8(0), "t", "", `{"key":"k","headers":{"a":"b"},"value":[1]}`+"\n"+`{"value_base64":"AA==","partition":1}`)
	f.Add(appendOp, uint8(3), "t", "", `[{"specversion":"1.0","id":"1","source":"s","type":"e","datacontenttype":"text/plain","data":"x"}]`)
	f.Add(appendOp, uint8(4), "t", "", `{"a":1}`)
	handler := New(refusingBackend{}, Config{})
	f.Fuzz(func(t *testing.T, route, media uint8, name, query, body string) {
		op := all[int(route)%len(all)]
		path := strings.NewReplacer("{topic}", name, "{type}", name, "{name}", name, "{position}", name).Replace(op.Path)
		u, err := url.ParseRequestURI(path + "?" + query)
		if err != nil {
			return
		}
		r, w := httptest.NewRequest(op.Method, "/", strings.NewReader(body)), httptest.NewRecorder()
		r.URL, r.Host = u, "localhost"
		r.Header.Set("Content-Type", mediaTypes[int(media)%len(mediaTypes)])
		if r.Header.Get("Content-Type") == httpwire.JSONType {
			for _, attribute := range []string{"Id", "Source", "Type", "Subject"} {
				r.Header.Set("Ce-"+attribute, name)
			}
			r.Header.Set("Ce-Specversion", "1.0")
		}
		handler.ServeHTTP(w, r)
		if !json.Valid(w.Body.Bytes()) || w.Code >= http.StatusInternalServerError || w.Code != http.StatusOK && w.Body.Len() > 16<<10 {
			t.Fatalf("%d %s", w.Code, w.Body)
		}
	})
}
