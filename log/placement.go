package log

// A read model keeps all the records that it holds of a key in one partition. Otherwise a consumer
// could apply them out of order, and compaction could remove a record whose successor that
// consumer never sees. The writer of the key's first record may choose the partition, since Kafka's
// clients hash keys in different ways. Later records follow it, until the key's last tombstone has gone.

// PlaceKey returns the partition of a read model that a key's next record must go to. Named is the
// partition that its writer asks for, or negative.
func (w *Writer) PlaceKey(t *Topic, key string, named int) int {
	picked := t.PartitionOf(key)
	if named < 0 {
		named = picked
	}
	if named == picked && !t.Scattered() {
		return picked
	}
	if latest := w.latestVersion(t, key); latest.position != 0 {
		return latest.partition(picked)
	}
	return named
}

// PartitionHolding returns the partition in which a read model holds a key.
func (r *Reader) PartitionHolding(t *Topic, key string) int {
	if !t.Scattered() {
		return t.PartitionOf(key)
	}
	return keyVersions{r.Rows, t.versionPrefix(key)}.through(End).partition(t.PartitionOf(key))
}

// placeAmong is PlaceKey for a record that follows others which are not indexed yet. Homes has
// their keys' partitions.
func (w *Writer) placeAmong(homes map[string]int, t *Topic, key string, named int) int {
	home, seen := homes[key]
	if !seen {
		home = w.PlaceKey(t, key, named)
		homes[key] = home
	}
	return home
}
