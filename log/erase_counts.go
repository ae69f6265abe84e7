package log

import (
	"encoding/binary"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
)

// A backlog is the difference of two ordinals, less the erased records between them. Those are
// counted in a tree for each partition, so that the answer takes a few rows however many there are.
// A node of level n covers the ordinals that agree above their lowest n+1 bytes, and counts the
// erased ones by their byte n. Its row lists the counts that are not zero, each after its byte.
const countLevels = 6 // No partition reaches 2^48 records.

type countNode [256]uint64

func (t *Topic) countKey(partition, level int, ordinal int64) []byte {
	return store.Erased.Key(uint64(t.ID), countRows, uint64(partition), uint64(level), uint64(ordinal)>>(8*(level+1)))
}

func digit(ordinal int64, level int) int { return int(byte(ordinal >> (8 * level))) }

func (r *Reader) countNode(key []byte) (node countNode) {
	row, _ := r.Rows.Get(key)
	d := encoded.Decoder{Rest: row}
	for len(d.Rest) > 0 {
		child := byte(d.Uint())
		node[child] = d.Uint()
	}
	if d.Bad {
		store.Corrupt("a count of erased records is malformed")
	}
	return node
}

func (n *countNode) encode() (row []byte) {
	for child, count := range n {
		if count > 0 {
			row = binary.AppendUvarint(binary.AppendUvarint(row, uint64(child)), count)
		}
	}
	return row
}

// countErased adds a partition's records to its tree. Their positions must be sorted, and still in
// the partition's index.
func (w *Writer) countErased(t *Topic, partition int, positions []api.Position) {
	offsets, ordinals := w.Offsets(), make([]int64, len(positions))
	for i, p := range positions {
		ordinals[i] = offsets.Of(t, &encoded.Record{Position: p, Partition: partition}) + 1
	}
	p := &t.Partitions[partition]
	p.Erased, p.LastErased = p.Erased+int64(len(ordinals)), max(p.LastErased, slices.Max(ordinals))
	for level := range countLevels {
		for rest, shift := ordinals, 8*(level+1); len(rest) > 0; {
			key, first := t.countKey(partition, level, rest[0]), rest[0]
			node := w.countNode(key)
			for ; len(rest) > 0 && rest[0]>>shift == first>>shift; rest = rest[1:] {
				node[digit(rest[0], level)]++
			}
			w.batch.Set(key, node.encode())
		}
	}
}

// erasedAfter counts a partition's erased records whose ordinals are above one.
func (r *Reader) erasedAfter(t *Topic, partition int, ordinal int64) (n int64) {
	last := t.Partitions[partition].LastErased
	for level := 0; ordinal>>(8*level) < last>>(8*level); level++ {
		node := r.countNode(t.countKey(partition, level, ordinal))
		for _, count := range node[digit(ordinal, level)+1:] {
			n += int64(count)
		}
	}
	return n
}

// Erased returns how many of the topic's records erasures have removed.
func (t *Topic) Erased() (n int64) {
	for _, p := range t.Partitions {
		n += p.Erased
	}
	return n
}
