package log

import "slices"

// StartOffset returns the earliest offset from which a partition can be read. Only retention
// raises it, so compaction and erasure leave gaps after it.
func (r *Reader) StartOffset(t *Topic, partition int) int64 {
	if t.IsReadModel() || t.Partitions[partition].RemovedThrough == 0 {
		return 0
	}
	for row := range r.runs(t, partition, t.RemovedThrough+1) {
		if i, _ := slices.BinarySearch(row.positions, t.RemovedThrough+1); i < len(row.positions) {
			return row.ordinal(i) - 1
		}
	}
	return t.Partitions[partition].Count
}
