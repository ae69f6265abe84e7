package log

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/testkit"
)

func numberedValue(p api.Position) []byte { return bytes.Repeat(fmt.Appendf(nil, "%09d ", p), 100) }

// withBlocks returns a log whose records of 1,000 bytes came in one compressed batch.
func withBlocks(t *testing.T, records api.Position) *fixture {
	x := newFixture(t, api.Events, 1)
	var commit api.Commit
	for p := range records {
		commit.Records = append(commit.Records, api.Draft{Topic: "t", Value: numberedValue(p + 1)})
	}
	var batch encoded.Batch
	batch.Add(&commit)
	batch, blocks, err := new(encoded.Decompressor).Decompress(encoded.Batch{Data: batch.AppendCompressed(nil)})
	testkit.Check(t, err)
	testkit.Check(t, batch.Each(func(c *encoded.ParsedCommit) error {
		blocks.Assign(c)
		x.write(func(w *Writer) { w.Append(1, x.now.UnixMilli(), c.Records) })
		return nil
	}))
	return x
}

func TestAReaderTakesThePreloadedBlocksAndIgnoresWrongOnes(t *testing.T) {
	t.Parallel()
	x := withBlocks(t, 1000)
	x.read(func(r *Reader, topic *Topic) {
		r.Preload(ReadAhead{topic: 1, after: 100, bytes: 200_000})
		x.want(len(r.preloaded.blocks), "7")
		var previous *blockBuffer
		for _, b := range r.preloaded.blocks {
			if previous != nil {
				*b, *previous = *previous, *b
				break
			}
			previous = b
		}
		var last api.Position
		for rec := range r.Each(Range{Topic: topic, Through: End}) {
			if last++; !bytes.Equal(rec.Decode().Value, numberedValue(last)) {
				t.Fatalf("record %d is %.20q", last, rec.Body)
			}
		}
		x.want([]int{int(last), len(r.preloaded.blocks)}, "[1000 0]")
	})
}

func TestBlocksThatNobodyTakesAreDropped(t *testing.T) {
	t.Parallel()
	x := withBlocks(t, 100)
	x.read(func(r *Reader, topic *Topic) {
		_, chunk, _ := r.Rows.First(topic.key(topic.chunkSpan()), topic.end(topic.chunkSpan()))
		for i := range 1000 {
			r.preloaded.add(fmt.Append(nil, i), chunk)
		}
		if held := len(r.preloaded.blocks) * encoded.BlockBytes; held == 0 || held > maxPreloadedBytes {
			t.Fatalf("%d bytes are held", held)
		}
	})
}
