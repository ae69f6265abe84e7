package encoded

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/logd/logd/api"
)

// Edit returns a new body, of the draft that edit makes of this one. The draft has no topic or
// partition, and its value aliases b.
func (b Body) Edit(edit func(*api.Draft)) Body {
	d := (&ParsedDraft{Partition: -1, Body: b}).Decode()
	edit(&d)
	return append(appendBodyHead(nil, &d), d.Value...)
}

// ContentWith returns a copy of the commit's content, with the body that replace gives for
// each record, appended or scheduled.
func (c *ParsedCommit) ContentWith(replace func(*ParsedDraft) Body) []byte {
	content := make([]byte, 0, len(c.Content))
	d, copied := Decoder{Rest: c.Content}, 0
	d.Uint() // The number of records.
	for i := range c.Records {
		if d.Int()&1 != 0 || i == 0 {
			d.Bytes() // The topic.
		}
		content = append(content, c.Content[copied:len(c.Content)-len(d.Rest)]...)
		d.Bytes()
		content, copied = AppendBytes(content, []byte(replace(&c.Records[i]))), len(c.Content)-len(d.Rest)
	}
	content = append(content, c.Content[copied:len(c.Content)-c.scheduleBytes]...)
	if len(c.Schedules) > 0 {
		content = binary.AppendUvarint(content, uint64(len(c.Schedules)))
	}
	for _, change := range c.Schedules {
		if change.Kind != CancelSchedule {
			change.Body = replace(&change.ParsedDraft)
		}
		content = change.append(content)
	}
	return content
}

// UntracedContent returns the commit's content with every body [Body.Untraced]. It copies
// nothing unless a record is traced.
func (c *ParsedCommit) UntracedContent() []byte {
	if !slices.ContainsFunc(c.Records, func(d ParsedDraft) bool { return d.Body.mayBeTraced() }) &&
		!slices.ContainsFunc(c.Schedules, func(s ScheduleChange) bool { return s.Body.mayBeTraced() }) {
		return c.Content
	}
	return c.ContentWith(func(d *ParsedDraft) Body { return d.Body.Untraced() })
}

// Untraced returns the body without its trace context, cause and correlation, which may differ
// between two attempts at one write. The state machine stores hashes of the result, so it is part
// of the data format.
func (b Body) Untraced() Body {
	if !b.mayBeTraced() {
		return b
	}
	isContext := func(name string) bool { return name == api.TraceParentHeader || name == api.TraceStateHeader }
	return b.Edit(func(d *api.Draft) {
		maps.DeleteFunc(d.Headers, func(name, _ string) bool { return isContext(name) })
		d.HeaderList = slices.DeleteFunc(d.HeaderList, func(h api.Header) bool { return isContext(h.Name) })
		d.Tags = slices.DeleteFunc(d.Tags, func(tag string) bool {
			return strings.HasPrefix(tag, api.CauseTagPrefix) || strings.HasPrefix(tag, api.CorrelationTagPrefix)
		})
	})
}

// mayBeTraced is true of every body that [Body.Untraced] would change, and of few others.
func (b Body) mayBeTraced() bool {
	var f Fields
	if len(b) == 0 || b[0]&(hasTags|hasHeaders|hasExtension) == 0 || !b.Parse(&f) {
		return false
	}
	head := b[:len(b)-len(f.Value)]
	return bytes.Contains(head, []byte(api.TraceParentHeader)) || bytes.Contains(head, []byte(api.TraceStateHeader)) ||
		bytes.Contains(f.tags, []byte(api.CauseTagPrefix)) || bytes.Contains(f.tags, []byte(api.CorrelationTagPrefix))
}
