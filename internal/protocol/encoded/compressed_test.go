package encoded

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/testkit"
)

// kilobytes returns a commit of about n KiB of compressible records.
func kilobytes(topic string, n int) *api.Commit {
	return &api.Commit{Records: slices.Repeat([]api.Draft{{Topic: topic, Value: []byte(strings.Repeat(topic, 1<<10)[:1<<10])}}, n)}
}

func batchOfAll(commits ...*api.Commit) (b Batch) {
	for _, c := range commits {
		b.Add(c)
	}
	return b
}

func TestABlockHoldsTheBodiesOfOneTopic(t *testing.T) {
	withKey := kilobytes("a", 20)
	withKey.IdempotencyKey = "key"
	check := &api.Commit{Conditions: []api.Condition{{Topic: "c", Key: "k"}}}
	var z Decompressor
	for name, c := range map[string]struct {
		batch  Batch
		blocks []int
	}{
		"a small batch":           {batchOfAll(kilobytes("a", 7)), nil},
		"a short remainder":       {batchOfAll(kilobytes("a", 67)), []int{32, 32}},
		"several commits":         {batchOfAll(check, kilobytes("a", 20), check, withKey, check), []int{32, 8}},
		"long runs of two topics": {batchOfAll(kilobytes("a", 9), kilobytes("b", 10)), []int{9, 10}},
		"a short run first":       {batchOfAll(kilobytes("a", 2), kilobytes("b", 40)), []int{10}},
		"no records":              {batchOfAll(slices.Repeat([]*api.Commit{check}, 1000)...), nil},
	} {
		stored := Batch{c.batch.AppendCompressed([]byte("head"))[4:]}
		plain, blocks, err := z.Decompress(stored)
		if err != nil || !bytes.Equal(plain.Data, c.batch.Data) || len(stored.Data)+stored.Expansion() != len(plain.Data) {
			t.Fatalf("%s did not come back: %v", name, err)
		}
		var sizes []int
		bodies := map[*Block][]byte{}
		testkit.Check(t, plain.Each(func(c *ParsedCommit) error {
			blocks.Assign(c)
			for _, r := range c.Records {
				if r.Block == nil {
					continue
				}
				if bodies[r.Block] == nil {
					sizes = append(sizes, r.Block.Records)
				}
				bodies[r.Block] = AppendBytes(bodies[r.Block], r.Body)
			}
			return nil
		}))
		if !slices.Equal(sizes, c.blocks) {
			t.Errorf("%s has blocks of %v records, want %v", name, sizes, c.blocks)
		}
		for block, want := range bodies {
			if !bytes.Equal(testkit.Must(DecompressBlock(nil, block.Compressed)), want) {
				t.Errorf("%s: a block differs from the records that it was assigned to", name)
			}
		}
	}
}

func TestABatchThatDoesNotShrinkStaysPlain(t *testing.T) {
	value := make([]byte, 100<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(value)
	b := batchOfAll(&api.Commit{Records: []api.Draft{{Topic: "t", Value: value}}})
	if !bytes.Equal(b.AppendCompressed(nil), b.Data) {
		t.Fatal("random bytes were stored in the compressed form")
	}
}

func TestARequestCannotBeACompressedBatch(t *testing.T) {
	testkit.WantCode(t, Batch{batchOfAll(kilobytes("a", 40)).AppendCompressed(nil)}.Check(), api.ErrInvalid)
}

func FuzzDecompress(f *testing.F) {
	whole := batchOfAll(kilobytes("a", 40), kilobytes("b", 1)).AppendCompressed(nil)
	f.Add(whole)
	f.Add(whole[:len(whole)-1])
	f.Add(whole[:len(whole)/2])
	f.Fuzz(func(t *testing.T, data []byte) {
		stored := Batch{data}
		if plain, _, err := new(Decompressor).Decompress(stored); err == nil && len(plain.Data) > len(data)+stored.Expansion() {
			t.Fatalf("it expanded to %d bytes, more than it announced", len(plain.Data))
		}
	})
}
