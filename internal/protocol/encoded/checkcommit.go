package encoded

import (
	"bytes"
	"fmt"
	"sync"
	"unicode/utf8"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/validate"
)

// CheckCommit makes every check that needs no state.
func CheckCommit(c *api.Commit) error {
	_, err := encodeCommit(nil, c, true)
	return err
}

// EncodeCommit checks and encodes a commit for sending to a node. It leaves the one costly check
// to that node: that values marked as JSON are valid. The batch may reuse buffer.
func EncodeCommit(buffer []byte, c *api.Commit) (Batch, error) { return encodeCommit(buffer, c, false) }

func encodeCommit(buffer []byte, c *api.Commit, checkValues bool) (Batch, error) {
	for i := range c.Records {
		if p := c.Records[i].Partition; p != nil && (*p < 0 || *p >= api.MaxPartitions) {
			return Batch{}, errPartition(i, int64(*p))
		}
	}
	if err := CheckSchedules(c); err != nil {
		return Batch{}, err
	}
	b := Batch{buffer[:0]}
	b.Add(c)
	_, err := b.inspect(checkValues)
	return b, err
}

func errPartition(record int, partition int64) error {
	return inItem("records", record, errNoPartition(partition))
}

func errNoPartition(partition int64) *api.Error {
	return validate.Invalid("partition", "%d is not a partition: they are numbered from 0, and a topic has at most %d", partition, api.MaxPartitions)
}

// Check makes every check that needs no state.
func (b Batch) Check() error {
	_, err := b.Inspect()
	return err
}

// Summary is what a node needs to know of a batch before it proposes it.
type Summary struct {
	Commits int
	// HasKeys is set if any commit has an idempotency key, and HasConditions if any has
	// a condition.
	HasKeys, HasConditions bool
	// Wide is set if a commit has something that format 1 lacks.
	Wide bool
	// Appends has an element for each run of records of one topic.
	Appends []TopicAppend
}

// TopicAppend is an amount that is appended to a topic.
type TopicAppend struct {
	Topic          string
	Records, Bytes int
}

func (s *Summary) countAppends(records []ParsedDraft) {
	for i := range records {
		r := &records[i]
		if n := len(s.Appends); n == 0 || s.Appends[n-1].Topic != r.Topic {
			s.Appends = append(s.Appends, TopicAppend{Topic: r.Topic})
		}
		last := &s.Appends[len(s.Appends)-1]
		last.Records, last.Bytes = last.Records+1, last.Bytes+len(r.Body)
	}
}

// Inspect is [Batch.Check], and also summarises the batch in the same pass.
func (b Batch) Inspect() (Summary, error) { return b.inspect(true) }

// inspected pools the commits that inspect parses into. A client inspects every commit alone.
var inspected = sync.Pool{New: func() any { return new(ParsedCommit) }}

func (b Batch) inspect(checkValues bool) (s Summary, err error) {
	parsed := inspected.Get().(*ParsedCommit)
	if cap(b.Data) <= maxPooledBytes { // It goes on referring to the batch.
		defer inspected.Put(parsed)
	}
	err = b.each(parsed, func(c *ParsedCommit) error {
		if s.Commits++; s.Commits > validate.MaxBatchCommits {
			return validate.TooLarge("commits", s.Commits, validate.MaxBatchCommits, "commits in a request")
		}
		s.HasKeys = s.HasKeys || len(c.IdempotencyKey) > 0
		s.HasConditions = s.HasConditions || len(c.Conditions) > 0
		if checkValues { // A client has no use for the summary.
			s.countAppends(c.Records)
		}
		return c.check(checkValues, &s.Wide)
	})
	if err == nil && len(b.Data) > api.MaxRequestBytes {
		return s, validate.TooLarge("body", len(b.Data), api.MaxRequestBytes, "bytes in a request")
	}
	return s, err
}

func (c *ParsedCommit) check(checkValues bool, wide *bool) error {
	if len(c.Records)+len(c.Conditions)+len(c.Checkpoints)+len(c.Acks)+len(c.Schedules) == 0 {
		return validate.Invalid("records", "the commit is empty: give it records, conditions, checkpoints, acks or schedules")
	}
	if err := validate.Text("idempotency_key", c.IdempotencyKey, api.MaxIdempotencyKeyBytes); err != nil {
		return err
	}
	total := 0
	for i := range c.Records {
		r := &c.Records[i]
		if i == 0 || r.Topic != c.Records[i-1].Topic {
			if err := validate.Name("topic", r.Topic); err != nil {
				return inItem("records", i, err)
			}
		}
		size, err := r.check(checkValues, wide)
		if err != nil {
			return inItem("records", i, err)
		}
		total += size
	}
	if len(c.Schedules) > 0 {
		size, err := c.checkScheduleChanges(checkValues)
		if err != nil {
			return err
		}
		total, *wide = total+size, true
	}
	if total > api.MaxCommitBytes {
		return validate.TooLarge("records", total, api.MaxCommitBytes, "bytes of record data in a commit")
	}
	for i, cond := range c.Conditions {
		if err := checkCondition(cond); err != nil {
			return inItem("conditions", i, err)
		}
		*wide = *wide || !utf8.ValidString(cond.Key)
	}
	for i, l := range c.Checkpoints {
		if l.To < l.From {
			return inItem("checkpoints", i, validate.Invalid("to", "%d is below from, %d; only a reset moves a checkpoint back", l.To, l.From))
		}
	}
	return nil
}

// inItem prefixes an error with the list item that it is about.
func inItem(list string, i int, err *api.Error) *api.Error {
	err.Detail = fmt.Sprintf("%s[%d].%s", list, i, err.Detail)
	return err
}

func checkCondition(c api.Condition) *api.Error {
	if err := validate.Name("topic", c.Topic); err != nil {
		return err
	}
	if c.Key != "" && len(c.Tags) > 0 {
		return validate.Invalid("tags", "a condition has a key or tags, not both")
	}
	return validate.Filter(c.Key, c.Tags, c.Types)
}

func errMalformedBody() *api.Error {
	return validate.Invalid("value", "the record's binary encoding is malformed")
}

// check returns the size of the record's data. It sets wide if format 1 lacks such records.
func (r *ParsedDraft) check(checkValue bool, wide *bool) (int, *api.Error) {
	var f Fields
	if !r.Body.Parse(&f) {
		return 0, errMalformedBody()
	}
	if err := validate.Key("key", f.Key); err != nil {
		return 0, err
	}
	if len(f.Key) > 0 && (r.Partition >= 0 || !utf8.Valid(f.Key)) || len(f.Key) == 0 && f.Tombstone {
		*wide = true
	}
	if err := validate.Text("type", f.Type, api.MaxTypeBytes); err != nil {
		return 0, err
	}
	switch {
	case len(f.Value) > api.MaxValueBytes:
		return 0, validate.TooLarge("value", len(f.Value), api.MaxValueBytes, "bytes")
	case f.Tombstone && (f.JSON || len(f.Value) > 0):
		return 0, validate.Invalid("value", "a tombstone has no value")
	case !f.EventTime.IsZero() && (f.EventTime.Year() < 1 || f.EventTime.Year() > 9999):
		return 0, validate.Invalid("event_time", "the year must be from 1 to 9999")
	}
	tagBytes, err := f.checkTags()
	if err != nil {
		return 0, err
	}
	headerBytes, err := f.checkHeaders()
	if err == nil && r.Body[0]&hasExtension != 0 {
		*wide = true
		headerBytes, err = f.checkExtension()
	}
	if err != nil {
		return 0, err
	}
	if f.JSON && checkValue {
		err = checkJSON(f.Value)
	}
	return len(f.Key) + len(f.Type) + len(f.Value) + tagBytes + headerBytes, err
}

func (f *Fields) checkTags() (size int, err *api.Error) {
	count := 0
	for d := (Decoder{Rest: f.tags}); len(d.Rest) > 0; count++ {
		tag := d.Bytes()
		if len(tag) == 0 {
			return 0, validate.Invalid("tags", "one of them is empty")
		}
		if err := validate.Text("tags", tag, api.MaxTagBytes); err != nil {
			return 0, err
		}
		size += len(tag)
	}
	if count > api.MaxTags {
		return 0, validate.TooLarge("tags", count, api.MaxTags, "tags")
	}
	return size, nil
}

func (f *Fields) checkHeaders() (size int, err *api.Error) {
	var previous []byte
	for d := (Decoder{Rest: f.headers}); len(d.Rest) > 0; {
		name, value := d.Bytes(), d.Bytes()
		if d.Bad || bytes.Compare(previous, name) >= 0 {
			return 0, validate.Invalid("headers", "each needs a name of its own")
		}
		if !utf8.Valid(name) || !utf8.Valid(value) {
			return 0, validate.Invalid("headers", "%.64q is not UTF-8; put binary headers in header_list", name)
		}
		previous, size = name, size+len(name)+len(value)
	}
	if size > api.MaxHeaderBytes {
		return 0, validate.TooLarge("headers", size, api.MaxHeaderBytes, "bytes")
	}
	return size, nil
}
