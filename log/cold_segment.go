package log

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/minio/minlz"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
)

// A segment's object is a version byte and one MinLZ block. In the block, each record has its
// distance from the previous position (or from 0) and its body.
const segmentVersion = 1

const (
	// segmentBytes is the size, before compression, at which a segment is closed. It is read whole, so
	// this is also what one cold record costs to fetch.
	segmentBytes = 1 << 20
	// segmentChunks bounds the rows that the command for one segment rewrites.
	segmentChunks = 2048
	// MaxSegmentBytes is more than any segment's object takes.
	MaxSegmentBytes = minlz.MaxBlockSize
	// maxColdDelay bounds how long records that are due by their age wait for others to share a segment.
	maxColdDelay = time.Hour
)

// SegmentDraft is a segment that is being gathered.
type SegmentDraft struct {
	// Segment has no object and no checksum yet.
	Segment
	last  api.Position
	plain []byte
}

func (d *SegmentDraft) add(p api.Position, body encoded.Body) {
	d.plain = encoded.AppendBytes(binary.AppendUvarint(d.plain, uint64(p-d.last)), body)
	d.last, d.Records = p, d.Records+1
}

// Encode returns the bytes of the object, and sets the checksum.
func (d *SegmentDraft) Encode() ([]byte, error) {
	object, err := minlz.AppendEncoded([]byte{segmentVersion}, d.plain, minlz.LevelFastest)
	d.Checksum = xxhash.Sum64(object)
	return object, err
}

// DueSegments returns up to n segments of the records that a topic's local limits no longer keep.
// So that a trickle makes few segments, a topic loses up to a quarter more than its size limit
// demands, and records may stay a quarter longer than its age limit.
func (r *Reader) DueSegments(t *Topic, clock *Timeline, n int) (due []*SegmentDraft) {
	if t.LocalMaxBytes == 0 && t.LocalMaxAge == 0 {
		return nil
	}
	local := t.Bytes - t.Cold.Bytes
	exceeds := func(size int64, rec *encoded.Record, grace time.Duration) bool {
		return t.LocalMaxBytes > 0 && local > size || t.LocalMaxAge > 0 && rec.Time+grace.Milliseconds() <= clock.Cutoff(t.LocalMaxAge)
	}
	records := chunkReader{r: r, topic: t}
	defer records.close()
	after := t.Cold.Through
	rec := records.atOrAfter(max(after, t.RemovedThrough) + 1)
	for len(due) < n && rec != nil && exceeds(t.LocalMaxBytes, rec, min(t.LocalMaxAge/4, maxColdDelay)) {
		d := &SegmentDraft{Segment: Segment{After: after}}
		for chunks := 0; rec != nil && chunks < segmentChunks && len(d.plain) < segmentBytes && exceeds(t.LocalMaxBytes-t.LocalMaxBytes/4, rec, 0); chunks++ {
			for _, each := range records.records {
				if each.Position >= rec.Position {
					d.add(each.Position, each.Body)
					local -= int64(len(each.Body))
				}
			}
			d.Through = records.last()
			rec = records.atOrAfter(d.Through + 1)
		}
		due, after = append(due, d), d.Through
	}
	return due
}

// SegmentData is a decoded segment. It does not change.
type SegmentData struct {
	positions []api.Position
	// starts says where in plain each body's length is.
	starts []uint32
	plain  []byte
}

// Decode checks the segment's object, and decodes it.
func (s Segment) Decode(object []byte) (*SegmentData, error) {
	if len(object) == 0 || xxhash.Sum64(object) != s.Checksum {
		return nil, fmt.Errorf("%s is damaged: its checksum is wrong", s.Object)
	}
	if object[0] != segmentVersion {
		return nil, fmt.Errorf("%s is from a newer version of logd", s.Object)
	}
	plain, err := encoded.DecompressBlock(nil, object[1:])
	if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", s.Object, err)
	}
	n := min(max(s.Records, 0), int64(len(plain)))
	data := &SegmentData{positions: make([]api.Position, 0, n), starts: make([]uint32, 0, n), plain: plain}
	var p api.Position
	d := encoded.Decoder{Rest: plain}
	for len(d.Rest) > 0 && !d.Bad {
		p += api.Position(d.Uint())
		data.positions, data.starts = append(data.positions, p), append(data.starts, uint32(len(plain)-len(d.Rest)))
		d.Bytes()
	}
	if d.Bad || int64(len(data.positions)) != s.Records {
		return nil, fmt.Errorf("%s is damaged: its records are malformed", s.Object)
	}
	return data, nil
}

// Size returns the memory that the segment takes.
func (d *SegmentData) Size() int { return cap(d.plain) + 12*len(d.positions) }

// body returns the body of the record at p, or nil.
func (d *SegmentData) body(p api.Position) encoded.Body {
	if d == nil || len(d.positions) == 0 {
		return nil
	}
	i := int(min(p-d.positions[0], api.Position(len(d.positions)-1))) // The positions are often consecutive.
	if d.positions[i] != p {
		var ok bool
		if i, ok = slices.BinarySearch(d.positions, p); !ok {
			return nil
		}
	}
	return (&encoded.Decoder{Rest: d.plain[d.starts[i]:]}).Bytes()
}

// Rewrite returns a draft of s, whose data this is, with only the records at some positions.
func (d *SegmentData) Rewrite(s Segment, keep []api.Position) (*SegmentDraft, error) {
	draft := &SegmentDraft{Segment: Segment{After: s.After, Through: s.Through}}
	for _, p := range keep {
		body := d.body(p)
		if body == nil {
			return nil, s.lacks(p)
		}
		draft.add(p, body)
	}
	return draft, nil
}

func (s Segment) lacks(p api.Position) error {
	return fmt.Errorf("%s is damaged: it lacks record %d", s.Object, p)
}
