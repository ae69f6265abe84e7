package httpapi_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/testkit"
)

// BenchmarkAppend has about 16 writers send 100 JSON records of 256 bytes a request.
func BenchmarkAppend(b *testing.B) {
	const records = 100
	value := `{"order":123456,"cents":500,"paid":true,"note":"` + strings.Repeat("x", 206) + `"}`
	var c api.Commit
	for i := range records {
		c.Records = append(c.Records, api.Draft{Topic: "t", Key: fmt.Sprint("key-", i+1), Value: []byte(value), JSON: true})
	}
	var batch encoded.Batch
	batch.Add(&c)
	for _, way := range []struct {
		name, request, mediaType string
		body                     []byte
	}{
		{"binary", commit, "application/vnd.logd.binary", batch.Data},
		{"ndjson", appendT, "application/x-ndjson", []byte(lines(records, `{"key":"key-%d","value":`+value+`}`))},
	} {
		b.Run(way.name, func(b *testing.B) {
			n := startNode(b)
			b.SetParallelism(max(1, 16/runtime.GOMAXPROCS(0)))
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					if reply, err := n.Try(way.request, bytes.NewReader(way.body), "Content-Type: "+way.mediaType); err != nil || reply.Status != 200 {
						b.Error(reply, err)
					}
				}
			})
			b.ReportMetric(float64(n.Head())/b.Elapsed().Seconds(), "records/s")
		})
	}
}

// BenchmarkReplay has the Go client read records of 256 bytes from the start.
func BenchmarkReplay(b *testing.B) {
	const records, perAppend = 600_000, 10_000 // More than the store's cache holds.
	n := startNode(b)
	c := testkit.Must(client.Connect(client.Config{Addrs: []string{n.URL}}))
	defer c.Close()
	for range records / perAppend {
		drafts := make([]api.Draft, perAppend)
		for i := range drafts {
			drafts[i] = api.Draft{Key: fmt.Sprint("key-", i), Value: fmt.Appendf(nil, "%-192d%016x%016x%016x%016x", i, rand.Uint64(), rand.Uint64(), rand.Uint64(), rand.Uint64())}
		}
		testkit.Must(c.Append(b.Context(), "t", drafts...))
	}
	for b.Loop() {
		for _, err := range c.Read(b.Context(), client.Query{Topic: "t"}) {
			if err != nil {
				b.Fatal(err)
			}
		}
	}
	b.ReportMetric(float64(b.N*records)/b.Elapsed().Seconds(), "records/s")
}
