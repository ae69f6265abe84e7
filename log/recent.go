package log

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
