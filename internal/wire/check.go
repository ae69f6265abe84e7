package wire

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/logd/logd/api"
)

// Invalid returns an invalid error that names a field.
func Invalid(field, format string, args ...any) *api.Error {
	return &api.Error{Code: api.ErrInvalid, Field: field, Detail: field + ": " + fmt.Sprintf(format, args...)}
}

// TooLarge returns a too_large error that names a field and its limit.
func TooLarge(field string, got, limit int, unit string) *api.Error {
	return &api.Error{
		Code: api.ErrTooLarge, Field: field, Limit: int64(limit),
		Detail: fmt.Sprintf("%s: %d is over the limit of %d %s", field, got, limit, unit),
	}
}

// CheckName checks the name of a topic or consumer.
func CheckName(field, name string) *api.Error {
	if name == "" {
		return Invalid(field, "a name is needed")
	}
	if len(name) > api.MaxNameBytes {
		return Invalid(field, "the name has %d characters, and the limit is %d", len(name), api.MaxNameBytes)
	}
	for i := range len(name) {
		c := name[i]
		alphanumeric := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
		if !alphanumeric && (i == 0 || c != '.' && c != '_' && c != '-') {
			return Invalid(field, "%q is not a name: use letters, digits, '.', '_' and '-', starting with a letter or digit", name)
		}
	}
	return nil
}

// CheckText checks that text is UTF-8 of at most limit bytes.
func CheckText[T string | []byte](field string, text T, limit int) *api.Error {
	if len(text) > limit {
		return TooLarge(field, len(text), limit, "bytes")
	}
	if !utf8.Valid([]byte(text)) {
		return Invalid(field, "%q is not UTF-8", text)
	}
	return nil
}

// CheckChoice checks that a value, if given, is one of the choices.
func CheckChoice[T ~string](field string, value T, choices ...T) *api.Error {
	if value == "" || slices.Contains(choices, value) {
		return nil
	}
	return Invalid(field, "%.80q is not one of %q", value, choices)
}

// CheckCount checks that a number, if given, is from 1 to limit.
func CheckCount(field string, n, limit int) *api.Error {
	switch {
	case n < 0:
		return Invalid(field, "%d is below 1", n)
	case n > limit:
		return TooLarge(field, n, limit, "for it")
	}
	return nil
}

// CheckWait checks how long a request asks to be held.
func CheckWait(wait time.Duration) *api.Error {
	switch {
	case wait < 0:
		return Invalid("wait", "%v is negative", wait)
	case wait > api.MaxWait:
		err := api.ErrTooLarge.Errorf("wait: %v is over the limit of %v; ask again when it ends", wait, api.MaxWait)
		err.Field, err.Limit = "wait", int64(api.MaxWait/time.Second)
		return err
	}
	return nil
}

// CheckPage checks the bounds of a page.
func CheckPage(limit, minBytes, maxBytes int, wait time.Duration) *api.Error {
	if maxBytes > 0 && minBytes > maxBytes {
		return Invalid("min_bytes", "%d is above max_bytes, %d", minBytes, maxBytes)
	}
	return cmp.Or(
		CheckCount("limit", limit, api.MaxPageRecords), CheckCount("min_bytes", minBytes, api.MaxPageBytes),
		CheckCount("max_bytes", maxBytes, api.MaxPageBytes), CheckWait(wait),
	)
}

// CheckFilter checks the key, tags and types that select records.
func CheckFilter(key string, tags, types []string) *api.Error {
	if err := CheckText("key", key, api.MaxKeyBytes); err != nil {
		return err
	}
	if err := checkTerms("tags", tags, api.MaxTags, api.MaxTagBytes); err != nil {
		return err
	}
	return checkTerms("types", types, MaxFilterTypes, api.MaxTypeBytes)
}

func checkTerms(field string, terms []string, maxTerms, maxBytes int) *api.Error {
	if len(terms) > maxTerms {
		return TooLarge(field, len(terms), maxTerms, field)
	}
	for _, term := range terms {
		if term == "" {
			return Invalid(field, "one of them is empty")
		}
		if err := CheckText(field, term, maxBytes); err != nil {
			return err
		}
	}
	return nil
}

// CheckCommit encodes c, if it passes every check that needs no state.
func CheckCommit(c *api.Commit) (Batch, error) { return encodeCommit(nil, c, true) }

// EncodeCommit is [CheckCommit] for a commit on its way to a node. It leaves the one
// costly check, that values marked as JSON are JSON, to that node. The batch may use
// the room in buffer.
func EncodeCommit(buffer []byte, c *api.Commit) (Batch, error) { return encodeCommit(buffer, c, false) }

func encodeCommit(buffer []byte, c *api.Commit, values bool) (Batch, error) {
	for i := range c.Records {
		if p := c.Records[i].Partition; p != nil && (*p < 0 || *p >= api.MaxPartitions) {
			return Batch{}, errPartition(i, int64(*p))
		}
	}
	b := Batch{buffer[:0]}
	b.Add(c)
	return b, b.check(values)
}

func errPartition(record int, partition int64) error {
	return within("records", record, Invalid("partition", "%d is not a partition: they are numbered from 0, and a topic has at most %d", partition, api.MaxPartitions))
}

// Check makes every check that needs no state.
func (b Batch) Check() error { return b.check(true) }

func (b Batch) check(values bool) error {
	commits := 0
	err := b.Each(func(c *ParsedCommit) error {
		if commits++; commits > MaxBatchCommits {
			return TooLarge("commits", commits, MaxBatchCommits, "commits in a request")
		}
		return c.check(values)
	})
	if err == nil && len(b.Data) > api.MaxRequestBytes {
		return TooLarge("body", len(b.Data), api.MaxRequestBytes, "bytes in a request")
	}
	return err
}

func (c *ParsedCommit) check(values bool) error {
	if len(c.Records)+len(c.Conditions)+len(c.Checkpoints)+len(c.Acks) == 0 {
		return Invalid("records", "the commit is empty: give it records, conditions, checkpoints or acks")
	}
	if err := CheckText("idempotency_key", c.IdempotencyKey, api.MaxIdempotencyKeyBytes); err != nil {
		return err
	}
	total := 0
	for i := range c.Records {
		r := &c.Records[i]
		if i == 0 || r.Topic != c.Records[i-1].Topic {
			if err := CheckName("topic", r.Topic); err != nil {
				return within("records", i, err)
			}
		}
		size, err := r.check(values)
		if err != nil {
			return within("records", i, err)
		}
		total += size
	}
	if total > api.MaxCommitBytes {
		return TooLarge("records", total, api.MaxCommitBytes, "bytes of record data in a commit")
	}
	for i, cond := range c.Conditions {
		if err := checkCondition(cond); err != nil {
			return within("conditions", i, err)
		}
	}
	for i, l := range c.Checkpoints {
		if l.To < l.From {
			return within("checkpoints", i, Invalid("to", "%d is below from, %d; only a reset moves a checkpoint back", l.To, l.From))
		}
	}
	return nil
}

// within says which item of a list an error is about.
func within(list string, i int, err *api.Error) *api.Error {
	err.Detail = fmt.Sprintf("%s[%d].%s", list, i, err.Detail)
	return err
}

func checkCondition(c api.Condition) *api.Error {
	if err := CheckName("topic", c.Topic); err != nil {
		return err
	}
	if c.Key != "" && len(c.Tags) > 0 {
		return Invalid("tags", "a condition has a key or tags, not both")
	}
	return CheckFilter(c.Key, c.Tags, c.Types)
}

// check returns the size of the record's data.
func (r *ParsedDraft) check(value bool) (int, *api.Error) {
	var f Fields
	if !r.Body.Parse(&f) || r.Body[0]&hasLater != 0 {
		return 0, Invalid("value", "the record's binary encoding is malformed")
	}
	if err := CheckText("key", f.Key, api.MaxKeyBytes); err != nil {
		return 0, err
	}
	if err := CheckText("type", f.Type, api.MaxTypeBytes); err != nil {
		return 0, err
	}
	switch {
	case len(f.Value) > api.MaxValueBytes:
		return 0, TooLarge("value", len(f.Value), api.MaxValueBytes, "bytes")
	case len(f.Key) > 0 && r.Partition >= 0:
		return 0, Invalid("partition", "the key picks the partition; give one or the other")
	case f.Tombstone && len(f.Key) == 0:
		return 0, Invalid("key", "a tombstone needs the key that it deletes")
	case f.Tombstone && (f.JSON || len(f.Value) > 0):
		return 0, Invalid("value", "a tombstone has no value")
	case !f.EventTime.IsZero() && (f.EventTime.Year() < 1 || f.EventTime.Year() > 9999):
		return 0, Invalid("event_time", "the year must be from 1 to 9999")
	}
	tagBytes, err := f.checkTags()
	if err != nil {
		return 0, err
	}
	headerBytes, err := f.checkHeaders()
	if err != nil {
		return 0, err
	}
	if f.JSON && value {
		err = checkJSON(f.Value)
	}
	return len(f.Key) + len(f.Type) + len(f.Value) + tagBytes + headerBytes, err
}

func (f *Fields) checkTags() (size int, err *api.Error) {
	count := 0
	for d := (Decoder{Rest: f.tags}); len(d.Rest) > 0; count++ {
		tag := d.Bytes()
		if len(tag) == 0 {
			return 0, Invalid("tags", "one of them is empty")
		}
		if err := CheckText("tags", tag, api.MaxTagBytes); err != nil {
			return 0, err
		}
		size += len(tag)
	}
	if count > api.MaxTags {
		return 0, TooLarge("tags", count, api.MaxTags, "tags")
	}
	return size, nil
}

func (f *Fields) checkHeaders() (size int, err *api.Error) {
	var previous []byte
	for d := (Decoder{Rest: f.headers}); len(d.Rest) > 0; {
		name, value := d.Bytes(), d.Bytes()
		if d.Bad || bytes.Compare(previous, name) >= 0 {
			return 0, Invalid("headers", "each needs a name of its own")
		}
		if !utf8.Valid(name) || !utf8.Valid(value) {
			return 0, Invalid("headers", "%.64q is not UTF-8", name)
		}
		previous, size = name, size+len(name)+len(value)
	}
	if size > api.MaxHeaderBytes {
		return 0, TooLarge("headers", size, api.MaxHeaderBytes, "bytes")
	}
	return size, nil
}

type jsonChecker struct {
	in  bytes.Buffer
	dec jsontext.Decoder
}

var (
	jsonCheckers = sync.Pool{New: func() any { return new(jsonChecker) }}
	anyNames     = []jsontext.Options{jsontext.AllowDuplicateNames(true)}
)

func checkJSON(value []byte) *api.Error {
	if len(value) > api.MaxJSONDepth {
		if depth := jsonDepth(value); depth > api.MaxJSONDepth {
			return TooLarge("value", depth, api.MaxJSONDepth, "levels of JSON nesting")
		}
	}
	c := jsonCheckers.Get().(*jsonChecker)
	defer func() {
		c.in = bytes.Buffer{}
		c.dec.Reset(&c.in)
		jsonCheckers.Put(c)
	}()
	c.in = *bytes.NewBuffer(value) // The decoder reads a bytes.Buffer in place.
	c.dec.Reset(&c.in, anyNames...)
	switch _, err := c.dec.ReadValue(); {
	case errors.Is(err, io.EOF):
		return Invalid("value", "it is marked as JSON, but is empty")
	case err != nil:
		return Invalid("value", "it is marked as JSON, but is not: %v", err)
	case len(bytes.TrimLeft(value[c.dec.InputOffset():], " \t\r\n")) > 0:
		return Invalid("value", "it is marked as JSON, but goes on after the first document")
	}
	return nil
}

func jsonDepth(value []byte) (deepest int) {
	depth, quoted := 0, false
	for i := 0; i < len(value); i++ {
		switch c := value[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '[' || c == '{':
			depth++
			deepest = max(deepest, depth)
		case c == ']' || c == '}':
			depth--
		}
	}
	return deepest
}
