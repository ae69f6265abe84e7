package encoded

import (
	"encoding/binary"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/validate"
)

// A commit that sets or cancels schedules ends with a list of those changes, the cancellations
// first. Any other commit has no such list, not even an empty one, so it is encoded as in format 1.
//
// A change is its kind, its topic and its name. One that sets a schedule continues with its
// time or delay in milliseconds, its partition plus one, and its record's body.

// ScheduleChangeKind says what a [ScheduleChange] does.
type ScheduleChangeKind uint64

// The kinds. Their numbers are part of the data format.
const (
	CancelSchedule ScheduleChangeKind = iota
	ScheduleAt
	ScheduleAfter
)

// ScheduleChange sets or cancels one schedule. A cancellation's draft has only its topic.
type ScheduleChange struct {
	Kind ScheduleChangeKind
	Name string
	// Millis is a Unix time for ScheduleAt, and a delay for ScheduleAfter.
	Millis int64
	ParsedDraft
}

// ScheduleOutcome is what a commit did by setting schedules.
type ScheduleOutcome struct {
	// Replaced counts the pending schedules that had their names.
	Replaced int `json:"replaced,omitzero"`
	// LastDue is when the last schedule that it set is due, in Unix milliseconds.
	LastDue int64 `json:"last_due,omitzero"`
}

// The bounds of a schedule's time, which RFC 3339 must be able to express, and of its delay.
var (
	earliestDue = time.Time{}.UnixMilli()
	latestDue   = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC).UnixMilli()
)

const maxDelayMillis = int64(1<<63-1)/int64(time.Millisecond) + 1

// CheckSchedules checks what the encoding of a commit's schedules cannot express. It must be
// called before [Batch.Add], as [EncodeCommit] does.
func CheckSchedules(c *api.Commit) error {
	for i := range c.Schedules {
		var err *api.Error
		switch s := &c.Schedules[i]; {
		case s.At.IsZero() == (s.Delay == nil):
			err = validate.Invalid("at", "a schedule needs either at or delay, and not both")
		case s.At.Year() < 0 || s.At.Year() > 10_000:
			err = errScheduleYear()
		case s.Delay != nil && *s.Delay < 0:
			err = validate.Invalid("delay", "%v is negative", *s.Delay)
		case s.Record.Topic != "" && s.Record.Topic != s.Topic:
			err = validate.Invalid("topic", "the record is for %.200q, and its schedule for %.200q", s.Record.Topic, s.Topic)
		case s.Record.Partition != nil && (*s.Record.Partition < 0 || *s.Record.Partition >= api.MaxPartitions):
			err = errNoPartition(int64(*s.Record.Partition))
		default:
			continue
		}
		return inItem("schedules", i, err)
	}
	return nil
}

func errScheduleYear() *api.Error { return validate.Invalid("at", "the year must be from 1 to 9999") }

func appendScheduleChanges(dst []byte, c *api.Commit) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(c.CancelSchedules)+len(c.Schedules)))
	for _, key := range c.CancelSchedules {
		dst = ScheduleChange{Kind: CancelSchedule, Name: key.Name, ParsedDraft: ParsedDraft{Topic: key.Topic}}.append(dst)
	}
	var body Body
	for i := range c.Schedules {
		s := &c.Schedules[i]
		body = append(appendBodyHead(body[:0], &s.Record), s.Record.Value...)
		change := ScheduleChange{ScheduleAt, s.Name, s.At.UnixMilli(), ParsedDraft{Topic: s.Topic, Partition: -1, Body: body}}
		rest := time.Duration(s.At.Nanosecond()) % time.Millisecond
		if s.Delay != nil {
			change.Kind, change.Millis, rest = ScheduleAfter, s.Delay.Milliseconds(), *s.Delay%time.Millisecond
		}
		if rest > 0 { // Rounding down would append the record early.
			change.Millis++
		}
		if s.Record.Partition != nil {
			change.Partition = *s.Record.Partition
		}
		dst = change.append(dst)
	}
	return dst
}

func (s ScheduleChange) append(dst []byte) []byte {
	dst = AppendBytes(AppendBytes(binary.AppendUvarint(dst, uint64(s.Kind)), s.Topic), s.Name)
	if s.Kind == CancelSchedule {
		return dst
	}
	return AppendBytes(binary.AppendUvarint(binary.AppendVarint(dst, s.Millis), uint64(s.Partition+1)), s.Body)
}

// parseScheduleChanges reads the list that ends a commit.
func (c *ParsedCommit) parseScheduleChanges(d *Decoder) error {
	n := d.Count(3)
	if n == 0 { // A member of format 1 would stop at an empty list.
		return errMalformedCommit()
	}
	if n > api.MaxCommitSchedules {
		return validate.TooLarge("schedules", n, api.MaxCommitSchedules, "schedules that a commit sets or cancels")
	}
	for range n {
		change := ScheduleChange{Kind: ScheduleChangeKind(d.Uint())}
		change.Topic, change.Name = string(d.Bytes()), string(d.Bytes())
		if change.Kind != CancelSchedule {
			change.Millis = d.Int()
			partition := d.Uint()
			if change.Kind > ScheduleAfter || partition > api.MaxPartitions {
				return errMalformedCommit()
			}
			change.Partition, change.Body = int(partition)-1, d.Bytes()
		}
		c.Schedules = append(c.Schedules, change)
	}
	return nil
}

// checkScheduleChanges returns the size of the changes' names and record data.
func (c *ParsedCommit) checkScheduleChanges(checkValues bool) (total int, _ *api.Error) {
	cancels := 0
	for i := range c.Schedules {
		change := &c.Schedules[i]
		size, err := change.check(checkValues)
		switch {
		case err != nil && change.Kind == CancelSchedule:
			return 0, inItem("cancel_schedules", cancels, err)
		case err != nil:
			return 0, inItem("schedules", i-cancels, err)
		case change.Kind == CancelSchedule:
			cancels++
		}
		total += len(change.Name) + size
	}
	return total, nil
}

func (s *ScheduleChange) check(checkValue bool) (size int, _ *api.Error) {
	if err := validate.Schedule(api.ScheduleKey{Topic: s.Topic, Name: s.Name}); err != nil || s.Kind == CancelSchedule {
		return 0, err
	}
	switch {
	case s.Kind == ScheduleAt && (s.Millis < earliestDue || s.Millis > latestDue):
		return 0, errScheduleYear()
	case s.Kind == ScheduleAfter && (s.Millis < 0 || s.Millis > maxDelayMillis):
		return 0, validate.Invalid("delay", "it must be from 0 to 290 years")
	}
	return s.ParsedDraft.check(checkValue, new(bool))
}

// SetsSchedules reports whether the commit sets a schedule, rather than only cancelling some.
func (c *ParsedCommit) SetsSchedules() bool {
	for i := range c.Schedules {
		if c.Schedules[i].Kind != CancelSchedule {
			return true
		}
	}
	return false
}

// StoresRecords reports whether the commit appends or schedules a record, and so needs disk space.
func (c *ParsedCommit) StoresRecords() bool { return len(c.Records) > 0 || c.SetsSchedules() }
