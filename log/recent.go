package log

// recentBytes bounds the memory of [recent], about 100,000 short keys.
const recentBytes = 12 << 20

// recent remembers the latest version of the read-model keys that were written
// lately, which saves a seek on each update and on each condition. Writers pass it
// on from one to the next, and nobody else uses it. It changes no answer.
type recent struct {
	versions map[recentKey]version
	bytes    int
}

type recentKey struct {
	topic TopicID
	key   string
}

func (r *recent) get(t *Topic, key string) (version, bool) {
	v, ok := r.versions[recentKey{t.ID, key}]
	return v, ok
}

func (r *recent) set(t *Topic, key string, v version) {
	if r.versions == nil || r.bytes > recentBytes {
		*r = recent{versions: map[recentKey]version{}}
	}
	before := len(r.versions)
	if r.versions[recentKey{t.ID, key}] = v; len(r.versions) > before {
		const entryBytes = 100
		r.bytes += len(key) + entryBytes
	}
}

func (r *recent) forget(t *Topic, key string) { delete(r.versions, recentKey{t.ID, key}) }
