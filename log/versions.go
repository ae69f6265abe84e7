package log

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"iter"
	"slices"
	"strings"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/jsonform"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
)

// A read model has an index row for each record, sorted by key and then newest first. Each byte
// of the key is incremented, so that a zero byte can end the key without changing the sort
// order. The two highest bytes, which UTF-8 never has, become 0xff and then 1 or 2.

func (t *Topic) keysFrom(key string) []byte {
	row := slices.Grow(t.key(store.Versions), len(key)+1+8)
	for _, c := range []byte(jsonform.KeyBytes(key)) {
		if c < 0xfe {
			row = append(row, c+1)
		} else {
			row = append(row, 0xff, c-0xfd)
		}
	}
	return row
}

func (t *Topic) versionPrefix(key string) []byte { return append(t.keysFrom(key), 0) }

func versionKey(prefix []byte, p api.Position) []byte { return appendPosition(prefix, ^p) }

// version is a row of span Versions.
type version struct {
	position  api.Position
	tombstone bool
	size      int64
	// placed is the record's partition plus one, or 0 if that is the one that its key picks.
	placed int
}

// partition returns the record's partition, given the one that its key picks.
func (v version) partition(picked int) int {
	if v.placed == 0 {
		return picked
	}
	return v.placed - 1
}

func (v version) encode() []byte {
	n := uint64(v.size) << 1
	if v.tombstone {
		n |= 1
	}
	row := binary.AppendUvarint(nil, n)
	if v.placed != 0 {
		row = binary.AppendUvarint(row, uint64(v.placed))
	}
	return row
}

// readVersion returns the zero version if no row was found.
func readVersion(key, value []byte, found bool) version {
	if !found {
		return version{}
	}
	d := encoded.Decoder{Rest: value}
	n, placed := d.Uint(), 0
	if len(d.Rest) > 0 {
		placed = int(d.Uint())
	}
	if !d.Done() {
		store.Corrupt("a row of a read model's index is malformed")
	}
	return version{position: ^lastPosition(key), tombstone: n&1 != 0, size: int64(n >> 1), placed: placed}
}

// keyVersions is the postings of one key of a read model.
type keyVersions struct {
	rows   *store.Reader
	prefix []byte
}

func (v keyVersions) through(p api.Position) version {
	return readVersion(v.rows.FirstOfTerm(versionKey(v.prefix, p)))
}

func (v keyVersions) seek(p api.Position, reverse bool) api.Position {
	if reverse {
		return v.through(p).position
	}
	return readVersion(v.rows.Last(v.prefix, versionKey(v.prefix, p-1))).position
}

// update is a new record of a read model.
type update struct {
	key string
	version
	previous version
}

// addVersions indexes new records of a read model, and queues the records that they supersede
// for compaction. It writes one span at a time, in key order, because Pebble inserts a row much
// faster if it follows the previous one.
func (w *Writer) addVersions(t *Topic, time int64, updates []update) {
	byKey := make([]*update, len(updates))
	for i := range updates {
		byKey[i] = &updates[i]
	}
	slices.SortFunc(byKey, func(a, b *update) int {
		return cmp.Or(strings.Compare(a.key, b.key), cmp.Compare(a.position, b.position))
	})
	for _, u := range byKey {
		u.previous = w.latestVersion(t, u.key)
		w.versionCache.set(t, u.key, u.version)
		w.batch.Set(versionKey(t.versionPrefix(u.key), u.position), u.encode())
	}

	superseded := make([]Obsolete, 0, len(updates))
	for _, u := range updates {
		if u.previous.position != 0 {
			superseded = append(superseded, Obsolete{Since: u.position, Time: time, position: u.previous.position, size: u.previous.size, key: u.key})
			if u.previous.tombstone {
				w.batch.Delete(t.key(store.Tombstones, u.previous.position))
			} else {
				t.Keys--
			}
		}
		if u.tombstone {
			w.enqueue(t, store.Tombstones, []Obsolete{{Since: u.position, Time: time, position: u.position, size: u.size, key: u.key}})
		} else {
			t.Keys++
		}
	}
	for row := range slices.Chunk(superseded, rowObsolete) {
		w.enqueue(t, store.Superseded, row)
	}
}

// latestVersion returns the zero version if a read model holds no record of the key.
func (w *Writer) latestVersion(t *Topic, key string) version {
	if v, known := w.versionCache.get(t, key); known {
		return v
	}
	return keyVersions{w.Rows, t.versionPrefix(key)}.through(End)
}

// Latest returns a copy of a key's last record at or before until. It returns false if there is
// none, or if that record is a tombstone.
func (r *Reader) Latest(t *Topic, key string, until api.Position) (encoded.Record, bool) {
	rec, ok := r.Last(Range{Topic: t, Through: until, Key: key})
	if !ok {
		return encoded.Record{}, false
	}
	var f encoded.Fields
	parse(&rec, &f)
	return rec, !f.Tombstone
}

// State yields, in key order, the [Reader.Latest] record of each key of a read model that has
// the prefix and is above afterKey. A record is valid until the next iteration.
func (r *Reader) State(t *Topic, prefix, afterKey string, until api.Position) iter.Seq[*encoded.Record] {
	return func(yield func(*encoded.Record) bool) {
		from := t.keysFrom(prefix)
		it := r.Rows.Iterate(from, store.PrefixEnd(from))
		defer it.Close()
		records := chunkReader{r: r, topic: t}
		defer records.close()

		if after := store.PrefixEnd(t.versionPrefix(afterKey)); afterKey != "" && bytes.Compare(after, from) > 0 {
			from = after
		}
		for {
			key, value, ok := it.SeekGE(from)
			if !ok {
				return
			}
			v, ofKey := readVersion(key, value, true), bytes.Clone(key[:len(key)-8])
			if v.position > until {
				from = versionKey(ofKey, until)
				continue
			}
			from = store.PrefixEnd(ofKey)
			if v.tombstone {
				continue
			}
			rec := records.atOrAfter(v.position)
			if rec == nil || rec.Position != v.position {
				store.Corrupt("record %d of topic %q is indexed, but missing", v.position, t.Name)
			}
			if !yield(rec) {
				return
			}
		}
	}
}

// versionCacheBytes bounds a [versionCache] to about 100,000 short keys.
const versionCacheBytes = 12 << 20

// versionCache holds the latest version of recently written read-model keys, which saves a seek
// on each update and each condition. Each writer passes it to the next, and readers never use
// it. It does not affect results.
type versionCache struct {
	versions map[versionCacheKey]version
	bytes    int
}

type versionCacheKey struct {
	topic TopicID
	key   string
}

func (r *versionCache) get(t *Topic, key string) (version, bool) {
	v, ok := r.versions[versionCacheKey{t.ID, key}]
	return v, ok
}

func (r *versionCache) set(t *Topic, key string, v version) {
	if r.versions == nil || r.bytes > versionCacheBytes {
		*r = versionCache{versions: map[versionCacheKey]version{}}
	}
	before := len(r.versions)
	if r.versions[versionCacheKey{t.ID, key}] = v; len(r.versions) > before {
		const entryBytes = 100
		r.bytes += len(key) + entryBytes
	}
}

func (r *versionCache) forget(t *Topic, key string) { delete(r.versions, versionCacheKey{t.ID, key}) }
