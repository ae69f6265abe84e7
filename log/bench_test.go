package log

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
)

// BenchmarkLookups counts the blocks that a look-up needs, in a log of distinct keys and in one of
// ten times the size. The memtable and the cache are an eighth of a node's, and so are the logs.
func BenchmarkLookups(b *testing.B) {
	const perEntry, rareEvery = 100, 10_000
	db := testkit.Must(store.Open(b.TempDir(), store.Options{MemTableBytes: 4 << 20, CacheBytes: 16 << 20}))
	b.Cleanup(db.Release)
	x := &fixture{t: b, db: db, tailWeight: DefaultTailWeight, now: testStart}
	x.reload()
	x.write(func(w *Writer) {
		w.StartTypeIndex()
		w.Create(1, "t", api.DefaultPartitions, NewSettings(api.Events))
	})
	random, value := rand.New(rand.NewPCG(1, 0)), make([]byte, 256)
	for _, size := range []int{250_000, 2_500_000} {
		for drafts := make([]api.Draft, perEntry); int(x.catalog.Head) < size; x.append(drafts...) {
			for i := range drafts {
				p := int(x.catalog.Head) + i + 1
				if drafts[i] = (api.Draft{Key: strconv.Itoa(p), Type: "common", Value: value}); p%rareEvery == 0 {
					drafts[i].Type = "rare"
				}
			}
		}
		for _, lookup := range []struct {
			name string
			do   func(r *Reader, t *Topic, p int) bool
		}{
			{"key", func(r *Reader, t *Topic, p int) bool {
				_, ok := r.First(Range{Topic: t, Through: End, Key: strconv.Itoa(p + 1)})
				return ok
			}},
			{"seek", func(r *Reader, t *Topic, p int) bool {
				return r.Seek(t, testStart.Add(time.Duration(p/perEntry)*time.Second), api.ByTime)[0] != 0
			}},
			{"type", func(r *Reader, t *Topic, p int) bool {
				_, ok := r.First(Range{Topic: t, After: api.Position(p), Through: End, Types: []string{"rare"}})
				return ok
			}},
		} {
			b.Run(fmt.Sprint(lookup.name, "/", size), func(b *testing.B) {
				before := db.Metrics().BlockCache
				for b.Loop() {
					x.read(func(r *Reader, t *Topic) {
						if p := random.IntN(size); !lookup.do(r, t, p) {
							b.Fatalf("found nothing for record %d", p+1)
						}
					})
				}
				after := db.Metrics().BlockCache
				b.ReportMetric(float64(after.Hits+after.Misses-before.Hits-before.Misses)/float64(b.N), "blocks/op")
				b.ReportMetric(float64(after.Misses-before.Misses)/float64(b.N), "misses/op")
			})
		}
	}
}

// BenchmarkManyTopics applies commits of 5,000 records, spread evenly over some topics.
func BenchmarkManyTopics(b *testing.B) {
	const records = 5000
	for _, topics := range []int{100, 1000, 5000} {
		b.Run(strconv.Itoa(topics), func(b *testing.B) {
			db := testkit.Must(store.Open(b.TempDir(), store.Options{}))
			b.Cleanup(db.Release)
			x := &fixture{t: b, db: db, tailWeight: DefaultTailWeight}
			x.reload()
			x.write(func(w *Writer) {
				for id := range topics {
					w.Create(TopicID(id+1), strconv.Itoa(id), api.DefaultPartitions, NewSettings(api.Events))
				}
			})
			var c api.Commit
			for i := range 2 * records {
				c.Records = append(c.Records, api.Draft{Key: strconv.Itoa(i), Value: make([]byte, 256)})
			}
			var batch encoded.Batch
			batch.Add(&c)
			testkit.Check(b, batch.Each(func(c *encoded.ParsedCommit) error {
				for each := records / topics; b.Loop(); {
					x.write(func(w *Writer) {
						drafts := c.Records[rand.IntN(records):]
						for id := range topics {
							w.Append(TopicID(id+1), testStart.UnixMilli(), drafts[id*each:][:each])
						}
					})
				}
				return nil
			}))
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*records), "ns/record")
		})
	}
}
