package encoded

import (
	"encoding/binary"
	"errors"
	"sync"

	"github.com/minio/minlz"

	"github.com/logd/logd/api"
)

// A compressed batch is a [Batch] as it is stored in the Raft log from format 2 on. Its records'
// bodies are compressed in blocks of their own, so that the replicas can store those blocks
// without compressing the records again. Clients never send one.
//
// It consists of a version byte, the size of the plain batch, the blocks, and last the frame.
// A block is its number of records, 1 if it is a [Block] or else 0, and its compressed bodies.
// The frame is a block of no records. It holds the rest of the batch: the bytes before each
// body, with their length, and then the bytes after the last.
const compressedVersion = 2

const (
	// BlockBytes is the size of bodies at which a block is closed. Larger blocks are cheaper to
	// write, but make reading a single record slower.
	BlockBytes = 32 << 10
	// minBlockBytes is the smallest [Block]. Fewer records are better stored together with those
	// of other requests.
	minBlockBytes = 8 << 10
)

// Block is the bodies of consecutive records of one topic, and nothing else.
type Block struct {
	Records int
	// Compressed is the bodies, each with its length. [DecompressBlock] reads it.
	Compressed []byte

	// first counts the records before it in its batch.
	first int
}

// DecompressBlock returns the content of a block, in buffer's memory if it fits.
func DecompressBlock(buffer, compressed []byte) ([]byte, error) {
	if ok, _, _ := minlz.IsMinLZ(compressed); !ok { // Decode would try other formats, of any size.
		return nil, minlz.ErrCorrupt
	}
	return minlz.Decode(buffer, compressed)
}

// compressor splits a batch into its frame and its blocks.
type compressor struct {
	out, frame, scratch []byte
	failed              bool

	// These describe the open block.
	bodies  []byte
	records int
	mixed   bool // whether it has records of several topics
}

var compressors = sync.Pool{New: func() any { return new(compressor) }}

// AppendCompressed appends a checked batch in its compressed form. If the batch is small, or
// would not shrink by an eighth, it appends the batch as it is. [Decompressor] reads both.
func (b Batch) AppendCompressed(dst []byte) []byte {
	if len(b.Data) < minBlockBytes {
		return append(dst, b.Data...)
	}
	c := compressors.Get().(*compressor)
	c.out = binary.AppendUvarint(append(dst, compressedVersion), uint64(len(b.Data)))
	c.split(b.Data)
	out := c.out
	if c.failed || len(out)-len(dst) > len(b.Data)-len(b.Data)/8 {
		out = append(out[:len(dst)], b.Data...)
	}
	if max(cap(c.frame), cap(c.scratch)) <= maxPooledBytes {
		c.out, c.failed = nil, false
		compressors.Put(c)
	}
	return out
}

// split writes the blocks and the frame. It only has to find each record's topic and body.
func (c *compressor) split(data []byte) {
	var topic []byte
	c.frame = c.frame[:0]
	copied := 0 // The data before this is in the frame or in a block.
	for start := 1; start < len(data); {
		end := start + 4 + int(binary.BigEndian.Uint32(data[start:]))
		d := Decoder{Rest: data[start+4 : end]}
		d.Bytes() // the idempotency key
		for i := range d.Count(3) {
			if d.Int()&1 != 0 || i == 0 {
				if name := d.Bytes(); string(name) != string(topic) {
					topic = name
					c.changeTopic()
				}
			}
			from := end - len(d.Rest)
			d.Bytes()
			c.frame = AppendBytes(c.frame, data[copied:from])
			copied = end - len(d.Rest)
			if c.bodies, c.records = append(c.bodies, data[from:copied]...), c.records+1; len(c.bodies) >= BlockBytes {
				c.closeBlock()
			}
		}
		start = end
	}
	if c.records > 0 {
		c.closeBlock()
	}
	c.frame = append(c.frame, data[copied:]...)
	c.write(0, 0, c.frame)
}

// changeTopic starts a new block, unless the open one is too small to compress well alone.
func (c *compressor) changeTopic() {
	if len(c.bodies) >= minBlockBytes {
		c.closeBlock()
	}
	c.mixed = c.records > 0
}

func (c *compressor) closeBlock() {
	var storable byte
	if !c.mixed && len(c.bodies) >= minBlockBytes {
		storable = 1
	}
	c.write(c.records, storable, c.bodies)
	c.bodies, c.records, c.mixed = c.bodies[:0], 0, false
}

func (c *compressor) write(records int, storable byte, content []byte) {
	var err error
	c.scratch, err = minlz.Encode(c.scratch, content, minlz.LevelFastest)
	c.failed = c.failed || err != nil // A frame can be too large for one block.
	c.out = AppendBytes(append(binary.AppendUvarint(c.out, uint64(records)), storable), c.scratch)
}

// Expansion returns how many bytes a batch gains when it is decompressed.
func (b Batch) Expansion() int {
	if len(b.Data) == 0 || b.Data[0] != compressedVersion {
		return 0
	}
	size, _ := binary.Uvarint(b.Data[1:])
	return max(int(min(size, api.MaxRequestBytes))-len(b.Data), 0)
}

// Decompressor reads what [Batch.AppendCompressed] wrote, and reuses its memory from one batch
// to the next. The zero value is ready.
type Decompressor struct{ plain, frame, bodies []byte }

var errMalformedCompressed = errors.New("a compressed batch is malformed")

// Blocks is the blocks of a batch, to be matched with its records.
type Blocks struct {
	left []Block
	// passed counts the records that Assign has seen.
	passed int
}

// Assign sets each record's Block. It must be given every commit of the batch, in order.
func (b *Blocks) Assign(c *ParsedCommit) {
	for i := 0; i < len(c.Records) && len(b.left) > 0; i++ {
		block := &b.left[0]
		if b.passed++; b.passed > block.first {
			c.Records[i].Block = block
		}
		if b.passed == block.first+block.Records {
			b.left = b.left[1:]
		}
	}
}

// Decompress returns the plain form of a batch, which is valid until the next call, and its
// blocks, which alias b. A plain batch is returned as it is.
func (z *Decompressor) Decompress(b Batch) (Batch, Blocks, error) {
	if len(b.Data) == 0 || b.Data[0] != compressedVersion {
		return b, Blocks{}, nil
	}
	blocks, err := z.rebuild(b.Data[1:])
	plain := Batch{z.plain}
	if cap(z.plain) > maxPooledBytes {
		*z = Decompressor{}
	}
	return plain, Blocks{left: blocks}, err
}

// rebuild puts the batch together in z.plain, and returns the blocks that can be stored. They
// are newly allocated, since a block is recognised by its address.
func (z *Decompressor) rebuild(data []byte) (blocks []Block, err error) {
	d := Decoder{Rest: data}
	size := d.Uint()
	next := func(d *Decoder) (records uint64, storable bool, compressed []byte) {
		return d.Uint(), d.Uint() == 1, d.Bytes()
	}
	var last []byte
	for ahead := d; len(ahead.Rest) > 0; {
		_, _, last = next(&ahead)
	}
	if z.frame, err = DecompressBlock(z.frame, last); err != nil || size > api.MaxRequestBytes {
		return nil, errMalformedCompressed
	}
	if uint64(cap(z.plain)) < size {
		z.plain = make([]byte, 0, size+size/8)
	}

	plain, frame, total := z.plain[:0], Decoder{Rest: z.frame}, 0
	for {
		records, storable, compressed := next(&d)
		if records == 0 {
			break
		}
		if z.bodies, err = DecompressBlock(z.bodies, compressed); err != nil {
			return nil, errMalformedCompressed
		}
		first := total
		for bodies := z.bodies; len(bodies) > 0; total++ {
			_, rest, ok := cutBytes(bodies)
			if !ok {
				return nil, errMalformedCompressed
			}
			plain = append(append(plain, frame.Bytes()...), bodies[:len(bodies)-len(rest)]...)
			bodies = rest
		}
		if uint64(total-first) != records || uint64(len(plain)) > size {
			return nil, errMalformedCompressed
		}
		if storable {
			blocks = append(blocks, Block{Records: int(records), Compressed: compressed, first: first})
		}
	}
	if z.plain = append(plain, frame.Rest...); !d.Done() || frame.Bad || uint64(len(z.plain)) != size {
		return nil, errMalformedCompressed
	}
	return blocks, nil
}
