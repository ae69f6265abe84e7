package encoded

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/validate"
)

// Batch is one or more independent commits, encoded: a version byte, then each commit with a
// 4-byte length. It is a request body, and part of the data format.
//
// The whole batch is refused if one commit is malformed or over a limit. A client that combined
// the commits then sends them one by one. Data never changes once it has been sent.
type Batch struct {
	Data []byte
}

const batchVersion = 1

// Add appends a commit. It keeps no reference to c.
func (b *Batch) Add(c *api.Commit) {
	size := 64
	for i := range c.Records {
		r := &c.Records[i]
		size += len(r.Key) + len(r.Type) + len(r.Value) + 12
	}
	dst := slices.Grow(b.Data, size)
	if len(dst) == 0 {
		dst = append(dst, batchVersion)
	}
	dst = append(dst, 0, 0, 0, 0)
	start := len(dst)

	dst = AppendBytes(dst, c.IdempotencyKey)
	dst = binary.AppendUvarint(dst, uint64(len(c.Records)))
	head := make([]byte, 0, 128)
	for i := range c.Records {
		r := &c.Records[i]
		// One number holds the partition plus one (0 for none), and in its lowest bit whether
		// a topic follows.
		var prefix int64
		if r.Partition != nil {
			prefix = int64(*r.Partition) + 1
		}
		if i > 0 && r.Topic == c.Records[i-1].Topic {
			dst = binary.AppendVarint(dst, prefix<<1)
		} else {
			dst = AppendBytes(binary.AppendVarint(dst, prefix<<1|1), r.Topic)
		}
		head = appendBodyHead(head[:0], r)
		dst = binary.AppendUvarint(dst, uint64(len(head)+len(r.Value)))
		dst = append(append(dst, head...), r.Value...)
	}
	dst = binary.AppendUvarint(dst, uint64(len(c.Conditions)))
	for _, cond := range c.Conditions {
		dst = AppendBytes(AppendBytes(dst, cond.Topic), cond.Key)
		dst = AppendStrings(AppendStrings(dst, cond.Tags), cond.Types)
		dst = binary.AppendUvarint(dst, uint64(cond.After))
	}
	dst = binary.AppendUvarint(dst, uint64(len(c.Checkpoints)))
	for _, l := range c.Checkpoints {
		dst = binary.AppendUvarint(AppendBytes(dst, l.Token), uint64(l.From))
		dst = binary.AppendUvarint(dst, uint64(l.To))
	}
	dst = AppendStrings(dst, c.Acks)
	if len(c.Schedules)+len(c.CancelSchedules) > 0 {
		dst = appendScheduleChanges(dst, c)
	}

	binary.BigEndian.PutUint32(dst[start-4:], uint32(len(dst)-start))
	b.Data = dst
}

// AddParsed appends a commit of another batch.
func (b *Batch) AddParsed(c *ParsedCommit) {
	if len(b.Data) == 0 {
		b.Data = append(b.Data, batchVersion)
	}
	key := AppendBytes(nil, c.IdempotencyKey)
	b.Data = binary.BigEndian.AppendUint32(b.Data, uint32(len(key)+len(c.Content)))
	b.Data = append(append(b.Data, key...), c.Content...)
}

// JoinBatches returns a batch of all their commits, in memory of its own.
func JoinBatches(batches []Batch) Batch {
	pieces := append(make([][]byte, 0, 1+len(batches)), []byte{batchVersion})
	for _, b := range batches {
		pieces = append(pieces, b.Data[1:])
	}
	return Batch{bytes.Join(pieces, nil)}
}

// ParsedCommit is one commit of a [Batch], whose bytes it aliases.
type ParsedCommit struct {
	IdempotencyKey []byte
	// Content is the encoding of everything but the key.
	Content     []byte
	Records     []ParsedDraft
	Conditions  []api.Condition
	Checkpoints []api.Lease
	Acks        []string
	Schedules   []ScheduleChange
	// scheduleBytes is how much of Content's end is Schedules.
	scheduleBytes int
}

// ParsedDraft is one record of a [ParsedCommit].
type ParsedDraft struct {
	Topic string
	// Partition is -1 unless the producer chose it.
	Partition int
	Body      Body
	// Block is set if the body came in one, in a compressed batch.
	Block *Block
}

// Each calls fn with each commit, and stops at the first error. It reuses the [ParsedCommit]. It
// refuses a malformed batch, but only [Batch.Check] validates the content.
func (b Batch) Each(fn func(*ParsedCommit) error) error { return b.each(new(ParsedCommit), fn) }

func (b Batch) each(c *ParsedCommit, fn func(*ParsedCommit) error) error {
	if len(b.Data) < 2 || b.Data[0] != batchVersion {
		return api.ErrInvalid.Errorf("the body is not a batch of commits in version %d of the binary encoding", batchVersion)
	}
	for rest := b.Data[1:]; len(rest) > 0; {
		if len(rest) < 4 || uint64(binary.BigEndian.Uint32(rest)) > uint64(len(rest)-4) {
			return errMalformedCommit()
		}
		end := 4 + int(binary.BigEndian.Uint32(rest))
		if err := c.parse(rest[4:end]); err != nil {
			return err
		}
		if err := fn(c); err != nil {
			return err
		}
		rest = rest[end:]
	}
	return nil
}

// Len returns the number of commits in a checked batch.
func (b Batch) Len() (n int) {
	for rest := b.Data[1:]; len(rest) > 0; rest = rest[4+binary.BigEndian.Uint32(rest):] {
		n++
	}
	return n
}

// HasKeys reports whether any commit of a checked batch has an idempotency key.
func (b Batch) HasKeys() bool {
	for rest := b.Data[1:]; len(rest) > 0; rest = rest[4+binary.BigEndian.Uint32(rest):] {
		if key, _, _ := cutBytes(rest[4:]); len(key) > 0 {
			return true
		}
	}
	return false
}

func errMalformedCommit() error {
	return api.ErrInvalid.Errorf("a commit in the binary encoding is cut short or malformed")
}

func (c *ParsedCommit) parse(data []byte) error {
	d := Decoder{Rest: data}
	c.IdempotencyKey = d.Bytes()
	c.Content = d.Rest

	n := d.Count(3)
	if n > api.MaxCommitRecords {
		return validate.TooLarge("records", n, api.MaxCommitRecords, "records in a commit")
	}
	var topic string
	if len(c.Records) > 0 {
		topic = c.Records[0].Topic // It is usually the same again, which saves an allocation.
	}
	c.Records = slices.Grow(c.Records[:0], n)
	for i := range n {
		prefix := d.Int()
		if prefix&1 != 0 || i == 0 {
			if name := d.Bytes(); string(name) != topic {
				topic = string(name)
			}
		}
		if prefix < 0 || prefix>>1 > api.MaxPartitions {
			return errPartition(i, prefix>>1-1)
		}
		c.Records = append(c.Records, ParsedDraft{Topic: topic, Partition: int(prefix>>1) - 1, Body: d.Bytes()})
	}

	if n = d.Count(5); n > api.MaxCommitConditions {
		return validate.TooLarge("conditions", n, api.MaxCommitConditions, "conditions in a commit")
	}
	c.Conditions = slices.Grow(c.Conditions[:0], n)
	for range n {
		c.Conditions = append(c.Conditions, api.Condition{
			Topic: string(d.Bytes()), Key: string(d.Bytes()), Tags: d.Strings(), Types: d.Strings(), After: api.Position(d.Uint()),
		})
	}

	if n = d.Count(3); n > validate.MaxConsumerPartitions {
		return validate.TooLarge("checkpoints", n, validate.MaxConsumerPartitions, "checkpoints in a commit")
	}
	c.Checkpoints = slices.Grow(c.Checkpoints[:0], n)
	for range n {
		c.Checkpoints = append(c.Checkpoints, api.Lease{Token: string(d.Bytes()), From: api.Position(d.Uint()), To: api.Position(d.Uint())})
	}

	peek := d
	if n = peek.Count(1); n > api.MaxCommitRecords {
		return validate.TooLarge("acks", n, api.MaxCommitRecords, "acknowledgements in a commit")
	}
	c.Acks = d.Strings()
	if c.Schedules, c.scheduleBytes = c.Schedules[:0], len(d.Rest); c.scheduleBytes > 0 {
		if err := c.parseScheduleChanges(&d); err != nil {
			return err
		}
	}
	if !d.Done() {
		return errMalformedCommit()
	}
	return nil
}
