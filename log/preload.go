package log

import "github.com/logd/logd/api"

// minAheadBytes is the size of a page whose reader is taken to be replaying.
const minAheadBytes = 1 << 20

// Stretch is some bytes of a topic's records, after a position.
type Stretch struct {
	topic TopicID
	after api.Position
	bytes int
}

// Preload brings a stretch into the store's cache.
func (r *Reader) Preload(s Stretch) {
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
