package api

import (
	"strconv"
	"strings"
)

// The headers that hold a record's W3C trace context, and the beginnings of the tags that hold its
// cause and its correlation. A repeat under an idempotency key may differ in all four.
const (
	TraceParentHeader    = "traceparent"
	TraceStateHeader     = "tracestate"
	CauseTagPrefix       = "logd-cause:"
	CorrelationTagPrefix = "logd-correlation:"
)

// CauseTag returns the tag of the records that a record caused. Read by it to find them.
func CauseTag(topic string, position Position) string {
	return CauseTagPrefix + recordAddress(topic, position)
}

// CorrelationTag returns the tag of the records that share a correlation. Give it to the first
// record of a chain to choose the chain's correlation.
func CorrelationTag(correlation string) string { return CorrelationTagPrefix + correlation }

func recordAddress(topic string, position Position) string {
	return topic + "/" + strconv.FormatUint(uint64(position), 10)
}

// Cause returns the record whose handler appended r, if that was recorded.
func (r Record) Cause() (topic string, position Position, ok bool) {
	topic, digits, _ := strings.Cut(r.tagAfter(CauseTagPrefix), "/")
	n, err := strconv.ParseUint(digits, 10, 64)
	if err != nil {
		return "", 0, false
	}
	return topic, Position(n), true
}

// Correlation names the chain of causes that r belongs to. A record without a [CorrelationTag]
// begins a chain, which is named after it, like "orders/17".
func (r Record) Correlation() string {
	if correlation := r.tagAfter(CorrelationTagPrefix); correlation != "" {
		return correlation
	}
	return recordAddress(r.Topic, r.Position)
}

// tagAfter returns the rest of the first tag that begins with prefix, or "".
func (r Record) tagAfter(prefix string) string {
	for _, tag := range r.Tags {
		if rest, ok := strings.CutPrefix(tag, prefix); ok {
			return rest
		}
	}
	return ""
}
