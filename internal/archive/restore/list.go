package restore

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/logd/logd/fsm"
	"github.com/logd/logd/internal/archive"
	"github.com/logd/logd/internal/cluster/entrycodec"
)

// Span is a stretch of a history in which every point can be restored.
type Span struct {
	History string `json:"history"`
	From    Point  `json:"from"`
	Through Point  `json:"through"`
}

func spansOf(l *archive.Listing) (spans []Span) {
	for _, r := range l.Ranges() {
		spans = append(spans, Span{l.History, pointOf(r.Bases[0]), pointOf(r.End())})
	}
	return spans
}

// Spans returns what the objects' names say can be restored. It reads none of them.
func Spans(ctx context.Context, source Source) (spans []Span, _ error) {
	all, err := source.open().listings(ctx)
	for _, l := range all {
		spans = append(spans, spansOf(l)...)
	}
	return spans, err
}

// Deletion is a request to delete something. The log does not say whether it was refused.
type Deletion struct {
	History string    `json:"history"`
	Time    time.Time `json:"time"`
	// Kind is "topic", or a type of consumer.
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Before is the index of the entry before the request's.
	Before uint64 `json:"until_index"`
}

// Deletions reads the log from a time on, which may be zero, and returns its deletions of topics
// and consumers, oldest first.
func Deletions(ctx context.Context, source Source, since time.Time) (deletions []Deletion, _ error) {
	r := source.open()
	all, err := r.listings(ctx)
	if err != nil {
		return nil, err
	}
	for _, l := range all {
		var logs []archive.Object
		for _, span := range l.Ranges() {
			logs = append(logs, span.Logs...)
		}
		// A name's time may be too early, and is then that of the object before it.
		first := slices.IndexFunc(logs, func(o archive.Object) bool { return o.Time >= since.UnixMilli() })
		if first < 0 {
			first = len(logs)
		}
		for first > 1 && logs[first-1].Time == logs[first-2].Time {
			first--
		}
		logs = logs[max(first-1, 0):]

		r.beginStage("Searching", totalSize(logs))
		requests := map[string]bool{}
		var decoder entrycodec.Decoder
		for o, got := range r.logs(ctx, logs) {
			if got.err != nil {
				return nil, blame(o.Key, got.err)
			}
			err := eachCommand(&decoder, got.value, func(e archive.Entry, at int64, command []byte) {
				kind, name, request := deletionIn(command)
				if kind != "" && !requests[request] && at >= since.UnixMilli() {
					deletions = append(deletions, Deletion{l.History, time.UnixMilli(at).UTC(), kind, name, e.Index - 1})
					requests[request] = request != "" // Its retries are left out.
				}
			})
			if err != nil {
				return nil, err
			}
		}
	}
	return deletions, nil
}

// eachCommand calls fn with each command of some entries, and its time in Unix milliseconds.
func eachCommand(decoder *entrycodec.Decoder, entries []archive.Entry, fn func(e archive.Entry, at int64, command []byte)) error {
	for _, e := range entries {
		if len(e.Data) == 0 {
			continue
		}
		decoder.Reset()
		entry, err := decoder.Decode(e.Data)
		if err != nil {
			return fmt.Errorf("entry %d: %w", e.Index, err)
		}
		for _, command := range entry.Commands {
			fn(e, entry.Time, command)
		}
	}
	return nil
}

// deletionIn returns an empty kind unless a command is a deletion.
func deletionIn(command []byte) (kind, name, request string) {
	if in, request, ok := fsm.DeleteTopic.Peek(command); ok {
		return "topic", in.Topic, request
	}
	if in, request, ok := fsm.DeleteConsumer.Peek(command); ok {
		return string(in.Type), in.Name, request
	}
	return "", "", ""
}
