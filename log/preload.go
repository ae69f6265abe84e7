package log

import "github.com/logd/logd/api"

// minReadAheadBytes is the page size from which a reader is assumed to be replaying the topic.
const minReadAheadBytes = 1 << 20

// ReadAhead names the records that a reader is likely to ask for next.
type ReadAhead struct {
	topic TopicID
	after api.Position
	bytes int
}

// Preload brings those records into the store's cache.
func (r *Reader) Preload(s ReadAhead) {
	t := r.Topic(s.topic)
	if t == nil {
		return
	}
	for _, chunk := range r.Rows.Rows(t.key(t.chunkSpan(), s.after+1), t.end(t.chunkSpan())) {
		if s.bytes -= len(chunk); s.bytes <= 0 {
			return
		}
	}
}
