package compaction

import (
	"time"

	"github.com/logd/logd/consumers"
	"github.com/logd/logd/log"
)

// A topic is behind once a removal is overdue by behindAfter, or once it exceeds its max_bytes
// by minExcessBytes and by one part in excessDivisor. The scheduler looks only once a second,
// so a topic under a moderate load stays within these.
const (
	behindAfter    = 3 * time.Second
	minExcessBytes = 16 << 20
	excessDivisor  = 8
)

// Removing a read model's record costs about as much as appending it. So after a burst of appends,
// removal catches up only if it gets most of the node's time. Once it is overdue by farBehindAfter,
// writers therefore remove CatchUpFactor times as much.
const (
	farBehindAfter = 4 * time.Second
	CatchUpFactor  = 8
)

// IsFarBehind reports whether the writers of a topic that is behind must pay [CatchUpFactor].
func IsFarBehind(r *log.Reader, clock *log.Timeline, t *log.Topic) bool {
	return t.IsReadModel() && planner{Log: r, Topic: t, Clock: clock, Grace: farBehindAfter}.superseded() != nil
}

// IsBehind reports whether the removal of a topic's records has fallen behind. Records that
// are kept on purpose, for [Lag] or for a consumer, do not count.
func IsBehind(r *log.Reader, catalog *consumers.Catalog, clock *log.Timeline, t *log.Topic) bool {
	if t.MaxBytes > 0 && t.Bytes-t.MaxBytes > max(minExcessBytes, t.MaxBytes/excessDivisor) {
		return true
	}
	if !t.IsReadModel() && t.MaxAge == 0 && !t.UntilConsumed {
		return false
	}
	byAge := *t
	byAge.MaxBytes = 0
	p := planner{Log: r, Topic: &byAge, Readers: catalog.Readers(t.Name), Clock: clock, Grace: behindAfter}
	if t.IsReadModel() {
		return p.superseded() != nil || p.tombstones() != nil
	}
	return p.expired().Records > 0
}

// ScaleToOffset returns the total scale of the steps that remove at least twice the records or
// twice the bytes that an append adds. It is a fraction for a small append. Retention's steps hold
// up to 16 times the records of compaction's, since those cost less to remove.
func ScaleToOffset(records, bytes int) float64 {
	return 2 * max(float64(records)/stepObsolete, float64(bytes)/stepBytes)
}
