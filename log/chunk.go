package log

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sync"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
)

// A chunk holds records of one topic from one Raft entry. It starts with a version byte and the
// records' common time. Then each record has its distance from the previous position (or from
// 0), its partition and its body.
const chunkVersion = 1

// A chunk of stubs is like a plain one, but each record ends with the size of its whole body.
const stubChunkVersion = 3

// chunkBytes is the size at which a plain chunk is closed.
const chunkBytes = encoded.BlockBytes

func appendPosition(key []byte, p api.Position) []byte {
	return binary.BigEndian.AppendUint64(key, uint64(p))
}

func lastPosition(key []byte) api.Position { return api.Position(store.LastNumber(key)) }

type chunkBuilder struct {
	data    []byte // the plain chunk
	records int
	last    api.Position
	time    int64

	// block is the one that all the records came in, if any. Heads is then data without its
	// version and the bodies.
	block *encoded.Block
	heads []byte
}

func (b *chunkBuilder) reset() { b.data, b.heads, b.records = b.data[:0], b.heads[:0], 0 }

// chunkKeyBytes covers the span, the topic, the last position and the time.
const chunkKeyBytes = 1 + 3*8

// key returns the chunk's row key. In an events topic it ends with the time, so that a seek by
// time need not read the chunks that it passes. A read model's keys have no time, because its
// chunks are small and are deleted by position alone.
func (b *chunkBuilder) key(t *Topic) []byte {
	if t.IsReadModel() {
		return t.key(store.States, b.last)
	}
	return binary.BigEndian.AppendUint64(t.key(store.Chunks, b.last), uint64(b.time))
}

// chunkBuilders pools empty builders, to reuse their buffers.
var chunkBuilders = sync.Pool{New: func() any { return new(chunkBuilder) }}

func (b *chunkBuilder) add(r *encoded.Record) {
	head := max(len(b.data), 1)
	if len(b.data) == 0 {
		b.data, b.last, b.time = binary.AppendVarint(append(b.data, chunkVersion), r.Time), 0, r.Time
		if r.IsStub() {
			b.data[0] = stubChunkVersion
		}
	}
	b.data = binary.AppendUvarint(b.data, uint64(r.Position-b.last))
	b.data = binary.AppendUvarint(b.data, uint64(r.Partition))
	if b.block != nil {
		b.heads = append(b.heads, b.data[head:]...)
	}
	if b.data = encoded.AppendBytes(b.data, r.Body); r.IsStub() {
		b.data = binary.AppendUvarint(b.data, uint64(r.WholeBytes))
	}
	b.last, b.records = r.Position, b.records+1
}

// parseChunk appends a chunk's records to dst. Their bodies alias data or buffer.
func parseChunk(dst []encoded.Record, t *Topic, data []byte, buffer *blockBuffer) ([]encoded.Record, bool) {
	if len(data) == 0 || data[0] < chunkVersion || data[0] > stubChunkVersion {
		return nil, false
	}
	d := encoded.Decoder{Rest: data[1:]}
	bodies := &d
	if data[0] == compressedChunkVersion {
		block, ok := buffer.decompress(d.Bytes())
		bodies = &encoded.Decoder{Rest: block, Bad: !ok}
	}
	r := encoded.Record{Topic: t.Name, Time: d.Int()}
	for len(d.Rest) > 0 {
		step, partition := api.Position(d.Uint()), d.Uint()
		if r.Position+step <= r.Position || partition >= uint64(len(t.Partitions)) {
			return nil, false
		}
		r.Position, r.Partition, r.Body = r.Position+step, int(partition), bodies.Bytes()
		if data[0] == stubChunkVersion {
			if r.WholeBytes = int(min(d.Uint(), api.MaxCommitBytes)); !r.IsStub() {
				return nil, false
			}
		}
		dst = append(dst, r)
	}
	return dst, !d.Bad && bodies.Done() && len(dst) > 0
}

// chunkReader looks up a topic's records by position. A record that it returns is valid until
// the next call.
type chunkReader struct {
	r     *Reader
	topic *Topic

	it      *store.Iterator
	buffer  *blockBuffer
	records []encoded.Record // of the current chunk
	stored  bool             // whether the iterator is on the current chunk
}

func (c *chunkReader) close() {
	if c.it != nil {
		c.it.Close()
	}
	if c.buffer != nil {
		blockBuffers.Put(c.buffer)
	}
	c.it, c.buffer, c.records, c.stored = nil, nil, nil, false
}

func (c *chunkReader) iterator() *store.Iterator {
	if c.it == nil {
		c.it = c.r.Rows.Iterate(c.topic.key(c.topic.chunkSpan()), c.topic.end(c.topic.chunkSpan()))
	}
	return c.it
}

func (c *chunkReader) load(_, value []byte, found bool) bool {
	c.records, c.stored = c.records[:0], found
	if found {
		if c.buffer == nil {
			c.buffer = blockBuffers.Get().(*blockBuffer)
		}
		var ok bool
		if c.records, ok = parseChunk(c.records, c.topic, value, c.buffer); !ok {
			store.Corrupt("a chunk of topic %q is malformed", c.topic.Name)
		}
		if time := c.r.timeOf(c.last(), c.records[0].Time); time != c.records[0].Time {
			for i := range c.records {
				c.records[i].Time = time
			}
		}
	}
	return found
}

// loadOpen loads the chunk that a writer is still building.
func (c *chunkReader) loadOpen() bool {
	b := c.r.open[c.topic.ID]
	if b == nil || len(b.data) == 0 {
		return c.load(nil, nil, false)
	}
	c.load(nil, b.data, true)
	c.stored = false
	return true
}

func (c *chunkReader) last() api.Position { return c.records[len(c.records)-1].Position }

func (c *chunkReader) covers(p api.Position) bool {
	return len(c.records) > 0 && c.records[0].Position <= p && p <= c.last()
}

func (c *chunkReader) search(p api.Position) (int, bool) {
	// Most chunks hold consecutive positions.
	if i := uint64(p - c.records[0].Position); i < uint64(len(c.records)) && c.records[i].Position == p {
		return int(i), true
	}
	return slices.BinarySearchFunc(c.records, p, func(r encoded.Record, p api.Position) int { return cmp.Compare(r.Position, p) })
}

// atOrAfter returns the first record at or after p, or nil.
func (c *chunkReader) atOrAfter(p api.Position) *encoded.Record {
	if !c.covers(p) {
		var found bool
		if c.stored && c.last()+1 == p {
			found = c.load(c.it.Next())
		} else {
			found = c.load(c.iterator().SeekGE(c.topic.key(c.topic.chunkSpan(), p)))
		}
		if !found && (!c.loadOpen() || c.last() < p) {
			return nil
		}
	}
	i, _ := c.search(p)
	return &c.records[i]
}

// timeFrom returns the time and the last position of the first chunk that ends at or after p.
func (c *chunkReader) timeFrom(p api.Position) (time int64, last api.Position, ok bool) {
	if !c.topic.IsReadModel() {
		c.load(nil, nil, false) // The loaded records alias the iterator's row, which is about to change.
		if key, ok := c.iterator().KeyGE(c.topic.key(store.Chunks, p)); ok {
			if len(key) != chunkKeyBytes {
				store.Corrupt("the key of a chunk of topic %q is malformed", c.topic.Name)
			}
			last = lastPosition(key[:len(key)-8])
			return c.r.timeOf(last, int64(store.LastNumber(key))), last, true
		}
	}
	if rec := c.atOrAfter(p); rec != nil {
		return rec.Time, c.last(), true
	}
	return 0, 0, false
}

// atOrBefore returns the last record at or before p, or nil.
func (c *chunkReader) atOrBefore(p api.Position) *encoded.Record {
	if c.atOrAfter(p); len(c.records) == 0 || c.records[0].Position > p {
		if !c.load(c.iterator().SeekLT(c.topic.key(c.topic.chunkSpan(), p))) {
			return nil
		}
	}
	i, exact := c.search(p)
	if !exact {
		i--
	}
	return &c.records[i]
}

// Get returns a copy of the record at p, if the topic holds it.
func (r *Reader) Get(t *Topic, p api.Position) (encoded.Record, bool) {
	if p == 0 {
		return encoded.Record{}, false
	}
	return r.First(Range{Topic: t, After: p - 1, Through: p})
}

func parse(r *encoded.Record, f *encoded.Fields) {
	if !r.Body.Parse(f) {
		store.Corrupt("record %d of topic %q is malformed", r.Position, r.Topic)
	}
}
