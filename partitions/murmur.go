package partitions

import (
	"encoding/binary"

	"github.com/logd/logd/api"
)

// Of returns the partition of a key, out of count. It agrees with Kafka's default
// partitioner, so data keeps its partitions when it moves between the two.
func Of(key []byte, count int) int {
	if string(key) == api.EmptyKey {
		key = nil
	}
	return int(murmur2(key)&0x7fffffff) % count
}

// murmur2 is 32-bit MurmurHash2, with Kafka's seed.
func murmur2(data []byte) uint32 {
	const seed, mix = 0x9747b28c, 0x5bd1e995
	h := seed ^ uint32(len(data))
	for ; len(data) >= 4; data = data[4:] {
		k := binary.LittleEndian.Uint32(data) * mix
		h = h*mix ^ (k^k>>24)*mix
	}
	if len(data) > 0 {
		var rest [4]byte
		copy(rest[:], data)
		h = (h ^ binary.LittleEndian.Uint32(rest[:])) * mix
	}
	h = (h ^ h>>13) * mix
	return h ^ h>>15
}
