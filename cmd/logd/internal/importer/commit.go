package importer

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/cmd/logd/internal/input"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

// commitGrace is how long an interrupted command waits to learn the outcome of the
// commit in flight.
const commitGrace = 3 * time.Second

// appender stores batches one at a time. The log therefore has the input's order, the
// stored records are always a prefix of the input, and at most one batch has an unknown
// outcome.
type appender struct {
	client  *client.Client
	backend wire.Backend
	summary
	resumer
	// after is a position that every record still to be stored will come after.
	after api.Position
	// unsure is the batch after the stored ones, if its outcome is unknown.
	unsure unsureCommit
}

// run returns nil once the whole input is stored.
func (a *appender) run(ctx context.Context, reader *input.Reader) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	graceful, cancel := rpc.WithGracePeriod(ctx, commitGrace)
	defer cancel()

	batches := readAhead(ctx, reader)
	err := a.findEarlierRun(ctx, batches)
	var batch []input.Record
	for err == nil {
		switch {
		case len(batch) == 0:
			batch, err = batches.take(a.batchSize())
		case a.inStoredPart():
			batch, err = a.skipStored(batch)
		default:
			if err = a.store(graceful, batch); errors.Is(err, errAlreadyStored) {
				err = nil
			} else {
				batch = nil
			}
		}
	}
	switch {
	case !errors.Is(err, io.EOF):
		return err
	case a.inStoredPart():
		return a.mismatchError()
	case a.unsure.records > 0:
		return errOtherRecords
	}
	return nil
}

func (a *appender) batchSize() (least, most int) {
	switch {
	case a.unsure.records > 0:
		return a.unsure.records, a.unsure.records
	case a.isFile: // A file never stalls, so wait for a full batch.
		return maxBatchRecords, maxBatchRecords
	}
	return 1, maxBatchRecords
}

var errOtherRecords = errors.New("the records after --skip are not those that --unsure stands for; give the same input and flags as before")

// store commits a batch. If an earlier run left this batch unsure, store repeats that
// commit under the same idempotency key, or looks for its records if the key may have
// expired.
func (a *appender) store(ctx context.Context, batch []input.Record) error {
	drafts, fingerprints := make([]api.Draft, len(batch)), make([]uint64, len(batch))
	for i, r := range batch {
		r.Topic = a.Topic
		drafts[i], fingerprints[i] = r.Draft, fingerprint(r.Key, r.Type, r.EventTime, r.Value)
	}
	commit, next := a.unsure, a.consumed.with(batch...)
	var done api.Committed
	var err error
	switch {
	case commit.records == 0:
		commit = unsureCommit{records: len(batch), after: a.after, sent: time.Now().Unix(), digest: digest(fingerprints), nonce: rand.Uint64()}
	case commit.records != len(batch) || commit.digest != digest(fingerprints):
		return errOtherRecords
	case time.Since(time.Unix(commit.sent, 0)).Abs() > api.IdempotencyWindow/2:
		if done, err = a.findBatch(ctx, commit.after, fingerprints); err != nil {
			return fmt.Errorf("look for the records of --unsure: %w", err)
		}
	}
	if done.Last == 0 {
		done, err = a.commit(ctx, api.Commit{Records: drafts, IdempotencyKey: "append-" + commit.String()}, next)
	}
	if errors.Is(err, api.ErrOutcomeUnknown) {
		a.unsure = commit
	}
	if err != nil {
		return commitError{batch[0].Line, err}
	}
	if a.Records == 0 {
		a.First = done.First
	}
	a.Records, a.Skip = a.Records+int64(len(batch)), a.Skip+int64(len(batch))
	a.Last, a.after, a.unsure, a.consumed = done.Last, done.Last, unsureCommit{}, next
	return nil
}

// commitError is the failure of the batch that begins on a line.
type commitError struct {
	line int
	err  error
}

func (e commitError) Unwrap() error { return e.err }

func (e commitError) Error() string {
	return fmt.Sprintf("store the records from line %d: %v", e.line, e.err)
}

// findBatch looks in the topic for records with these fingerprints at consecutive
// positions, as one commit leaves them. The result is zero if there are none.
func (a *appender) findBatch(ctx context.Context, after api.Position, fingerprints []uint64) (api.Committed, error) {
	var run []uint64
	var last api.Position
	for r, err := range a.client.Read(ctx, client.Query{Topic: a.Topic, Start: api.After(after)}) {
		if err != nil {
			return api.Committed{}, err
		}
		if r.Position != last+1 {
			run = run[:0]
		}
		run, last = append(run, fingerprint(r.Key, r.Type, r.EventTime, r.Value)), r.Position
		if run = run[max(0, len(run)-len(fingerprints)):]; slices.Equal(run, fingerprints) {
			return api.Committed{First: last - api.Position(len(fingerprints)) + 1, Last: last}, nil
		}
	}
	return api.Committed{}, nil
}

func fingerprint(key, recordType string, eventTime time.Time, value []byte) uint64 {
	parts := [...]uint64{xxhash.Sum64String(key), xxhash.Sum64String(recordType), uint64(eventTime.UnixMilli()), xxhash.Sum64(value)}
	return digest(parts[:])
}

func digest(numbers []uint64) uint64 {
	data := make([]byte, 0, 32)
	for _, n := range numbers {
		data = binary.BigEndian.AppendUint64(data, n)
	}
	return xxhash.Sum64(data)
}

// unsureCommit identifies a batch, so that a later run can find out whether it was stored.
// Its text is the value of --unsure, and part of the batch's idempotency key.
type unsureCommit struct {
	records int // 0 if there is no such batch
	after   api.Position
	sent    int64 // in Unix seconds
	digest  uint64
	nonce   uint64
}

const unsureFormat = "%d-%d-%d-%x-%x"

func (u *unsureCommit) String() string {
	if u.records == 0 {
		return ""
	}
	return fmt.Sprintf(unsureFormat, u.records, u.after, u.sent, u.digest, u.nonce) + u.checksum()
}

// checksum detects a value that was cut short when it was copied. Such a value would give
// a different idempotency key, and the batch could be stored twice.
func (u *unsureCommit) checksum() string {
	return fmt.Sprintf("-%04x", uint16(digest([]uint64{uint64(u.records), uint64(u.after), uint64(u.sent), u.digest, u.nonce})))
}

func (u *unsureCommit) Set(text string) error {
	_, err := fmt.Sscanf(text, unsureFormat, &u.records, &u.after, &u.sent, &u.digest, &u.nonce)
	if err != nil || u.records < 1 || u.records > maxBatchRecords || u.String() != text {
		return errors.New("copy it whole from the command that the earlier run printed")
	}
	return nil
}

func (*unsureCommit) Type() string { return "commit" }
