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

// appender stores batches one at a time. So the log has the input's order, what is
// stored is always the input's beginning, and at most one batch is in doubt.
type appender struct {
	client  *client.Client
	backend wire.Backend
	appended
	resumer
	// after is a position before any record that is still to come.
	after api.Position
	// unsure is the batch after those stored, if that may be stored too.
	unsure unsureCommit
}

// run returns nil once the whole input is stored.
func (a *appender) run(ctx context.Context, reader *input.Reader) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	lasting, giveUp := rpc.WithGracePeriod(ctx, commitGrace)
	defer giveUp()

	batches := readAhead(ctx, reader)
	err := a.begin(ctx, batches)
	var batch []input.Record
	for err == nil {
		switch {
		case len(batch) == 0:
			batch, err = batches.take(a.batchSize())
		case a.behind():
			batch, err = a.pass(batch)
		default:
			if err = a.store(lasting, batch); errors.Is(err, errOvertaken) {
				err = nil
			} else {
				batch = nil
			}
		}
	}
	switch {
	case !errors.Is(err, io.EOF):
		return err
	case a.behind():
		return a.otherInput()
	case a.unsure.records > 0:
		return errOtherRecords
	}
	return nil
}

func (a *appender) batchSize() (least, most int) {
	switch {
	case a.unsure.records > 0:
		return a.unsure.records, a.unsure.records
	case a.steady: // It never pauses, so a batch can wait until it is full.
		return maxBatchRecords, maxBatchRecords
	}
	return 1, maxBatchRecords
}

var errOtherRecords = errors.New("the records after --skip are not those that --unsure stands for; give the same input and flags as before")

func (a *appender) store(ctx context.Context, batch []input.Record) error {
	drafts, prints := make([]api.Draft, len(batch)), make([]uint64, len(batch))
	for i, r := range batch {
		r.Topic = a.Topic
		drafts[i], prints[i] = r.Draft, fingerprint(r.Key, r.Type, r.EventTime, r.Value)
	}
	commit, next := a.unsure, a.passed.with(batch...)
	var done api.Committed
	var err error
	switch {
	case commit.records == 0:
		commit = unsureCommit{records: len(batch), after: a.after, sent: time.Now().Unix(), digest: digest(prints), nonce: rand.Uint64()}
	case commit.records != len(batch) || commit.digest != digest(prints):
		return errOtherRecords
	case time.Since(time.Unix(commit.sent, 0)).Abs() > api.IdempotencyWindow/2:
		if done, err = a.search(ctx, commit.after, prints); err != nil {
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
	a.Last, a.after, a.unsure, a.passed = done.Last, done.Last, unsureCommit{}, next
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

// search looks for a batch in the topic, for when the cluster may have forgotten its
// idempotency key. A commit's records have consecutive positions.
func (a *appender) search(ctx context.Context, after api.Position, prints []uint64) (api.Committed, error) {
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
		if run = run[max(0, len(run)-len(prints)):]; slices.Equal(run, prints) {
			return api.Committed{First: last - api.Position(len(prints)) + 1, Last: last}, nil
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

// unsureCommit has all that a later run needs to find out whether a batch was stored.
// As text it is the value of --unsure, and makes the batch's idempotency key.
type unsureCommit struct {
	records int // 0 if there is no such batch
	after   api.Position
	sent    int64 // in Unix seconds
	digest  uint64
	nonce   uint64
}

const unsureForm = "%d-%d-%d-%x-%x"

func (u *unsureCommit) String() string {
	if u.records == 0 {
		return ""
	}
	return fmt.Sprintf(unsureForm, u.records, u.after, u.sent, u.digest, u.nonce) + u.checksum()
}

// checksum catches a value that was cut short as it was copied, which would make
// another idempotency key.
func (u *unsureCommit) checksum() string {
	return fmt.Sprintf("-%04x", uint16(digest([]uint64{uint64(u.records), uint64(u.after), uint64(u.sent), u.digest, u.nonce})))
}

func (u *unsureCommit) Set(text string) error {
	_, err := fmt.Sscanf(text, unsureForm, &u.records, &u.after, &u.sent, &u.digest, &u.nonce)
	if err != nil || u.records < 1 || u.records > maxBatchRecords || u.String() != text {
		return errors.New("copy it whole from the command that the earlier run printed")
	}
	return nil
}

func (*unsureCommit) Type() string { return "commit" }
