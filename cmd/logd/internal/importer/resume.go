package importer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/logd/logd/api"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/cmd/logd/internal/input"
	"github.com/logd/logd/internal/protocol/wire"
)

// Each commit also tells the cluster how far the input has come, under a name that follows
// from the input. A later run finds that, checks that its own input begins with the same
// records, and goes on after them.
//
// A file is known by its name and its first record. A pipe may be a live stream, whose
// records are new even if they look like an earlier run's. It is taken for a repeat only
// if its whole head is the same, and comes at once.
const (
	headRecords = 1000
	// headWait is how long a pipe's first record waits for the rest of the head, and
	// repeatWait the same if an unfinished import began with that record.
	headWait   = 100 * time.Millisecond
	repeatWait = 10 * time.Second
)

// prefix sums up the records at the beginning of an input.
type prefix struct {
	rows   int64
	bytes  int
	digest uint64
	// first and head are digest as it was after those, or 0 until then.
	first, head uint64
	// sound is rows as it was after the last record without a fault.
	sound int64
}

func (p prefix) with(records ...input.Record) prefix {
	for i := range records {
		r := &records[i]
		p.rows, p.bytes = p.rows+1, p.bytes+recordBytes(r)
		p.digest = digest([]uint64{p.digest, fingerprint(r.Key, r.Type, r.EventTime, r.Value)})
		if r.Value != nil {
			p.sound = p.rows
		}
		if p.rows == 1 {
			p.first = p.digest
		}
		if p.head == 0 && (p.rows == headRecords || p.bytes >= maxBatchBytes) {
			p.head = p.digest
		}
	}
	return p
}

func (p prefix) progress() wire.Progress {
	return wire.Progress{Rows: p.rows, Digest: fmt.Sprintf("%016x", p.digest)}
}

// resumer is what an appender knows of its import.
type resumer struct {
	// file is the input's base name, and steady says that it is no pipe.
	file   string
	steady bool
	// again is the flag --again.
	again bool
	note  func(string)

	// passed is the records that are skipped or stored.
	passed prefix
	// name is the import's, once that is known, and stored what the cluster has for it.
	name   string
	stored wire.Progress
	// fresh says that no other run's records may be taken for this one's. If another
	// has the name, untracked is set, and the records are stored without their progress.
	fresh, untracked bool
}

// nameFor returns the name of the import that begins with p, or "" if p is too short.
func (r *resumer) nameFor(p prefix) string {
	switch {
	case r.steady && p.rows > 0:
		return fmt.Sprintf("file-%016x", digest([]uint64{xxhash.Sum64String(r.file), p.first}))
	case p.head != 0:
		return fmt.Sprintf("%s%016x", pipeNames(p), p.head)
	}
	return ""
}

// pipeNames returns how the names begin of the pipes that have p's first record.
func pipeNames(p prefix) string { return fmt.Sprintf("pipe-%016x-", p.first) }

func (a *appender) imports(ctx context.Context, name string) ([]wire.Import, error) {
	list, err := wire.ListImports.Call(ctx, a.backend, &wire.ImportRequest{Topic: a.Topic, Import: name})
	if errors.Is(err, api.ErrWrongState) { // The cluster is in the middle of its upgrade.
		a.untracked = true
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("look for an earlier run: %w", err)
	}
	return list.Imports, nil
}

// begin finds out, before anything is stored, whether an earlier run had this input.
func (a *appender) begin(ctx context.Context, batches *backlog) error {
	ahead := func(least int, wait time.Duration) (p prefix, ended bool) {
		records, ended := batches.peek(least, wait)
		if ctx.Err() != nil { // The reader may still be adding to a.passed.
			return prefix{}, true
		}
		return a.passed.with(records...), ended
	}
	p, ended := ahead(1, 0)
	if !ended && a.nameFor(p) == "" {
		p, ended = ahead(headRecords-int(a.passed.rows), headWait)
	}
	if !ended && a.nameFor(p) == "" && !a.again {
		similar, err := a.imports(ctx, pipeNames(p))
		if err != nil {
			return err
		}
		if len(similar) > 0 {
			p, _ = ahead(headRecords-int(a.passed.rows), repeatWait)
		}
	}
	a.name = a.nameFor(p)
	if a.fresh = a.name == "" || a.again; a.name == "" {
		return nil
	}
	if err := a.lookUp(ctx); err != nil || a.stored.Rows == 0 {
		return err
	}
	switch {
	case a.again:
		a.stored = wire.Progress{}
		return a.end(ctx)
	case a.passed.sound > a.stored.Rows:
		return fmt.Errorf("%w: the cluster has this input only through record %d; give --skip %[2]d to go on from there, or add --again to leave them out",
			errSkipsUnstored, a.stored.Rows)
	}
	return nil
}

func (a *appender) lookUp(ctx context.Context) error {
	list, err := a.imports(ctx, a.name)
	if a.stored = (wire.Progress{}); len(list) > 0 && list[0].Import == a.name {
		a.stored = list[0].Progress
	}
	return err
}

// behind reports whether the next records are stored already.
func (a *appender) behind() bool {
	return a.stored.Rows > 0 && a.passed.rows < a.stored.Rows // Until begin has set stored, the reader owns passed.
}

// pass returns the records of a batch that are not stored already.
func (a *appender) pass(batch []input.Record) ([]input.Record, error) {
	n := min(int64(len(batch)), a.stored.Rows-a.passed.rows)
	if a.passed = a.passed.with(batch[:n]...); a.behind() {
		return nil, nil
	}
	if a.passed.progress() != a.stored {
		return nil, a.otherInput()
	}
	a.Skip, a.unsure = a.stored.Rows, unsureCommit{}
	a.note(fmt.Sprintf("An earlier run stored the first %s, and this one goes on from there. --again stores them all.", output.Count(a.Skip, "record")))
	return batch[n:], nil
}

func (a *appender) otherInput() error {
	return fmt.Errorf("an unfinished run stored the first %s of an input that began like this one, but has others among them; "+
		"give --skip %d if it is that input with corrections, or --again to store all of this one", output.Count(a.stored.Rows, "record"), a.stored.Rows)
}

// errOvertaken says that the import is further on than was known.
var errOvertaken = errors.New("an earlier run has stored more")

// commit stores records that take the input to next.
func (a *appender) commit(ctx context.Context, c api.Commit, next prefix) (api.Committed, error) {
	if a.name == "" {
		a.name = a.nameFor(next)
	}
	if a.name == "" || a.untracked {
		return a.client.Commit(ctx, c)
	}
	done, err := wire.ImportRecords.Call(ctx, a.backend, &wire.ImportRecordsRequest{
		ImportRequest: wire.ImportRequest{Topic: a.Topic, Import: a.name},
		From:          a.stored.Rows, Progress: next.progress(), Records: c.Records, IdempotencyKey: c.IdempotencyKey,
	})
	switch conflict := errors.Is(err, api.ErrConflict); {
	case err == nil:
		a.stored = next.progress()
		return *done, nil
	case a.fresh && (conflict || errors.Is(err, api.ErrWrongState)):
		a.untracked = true
		return a.client.Commit(ctx, c)
	case conflict && a.Records == 0: // The last commit of a run that was killed can come late.
		if err := a.lookUp(ctx); err != nil {
			return api.Committed{}, err
		}
		if a.behind() {
			return api.Committed{}, errOvertaken
		}
		fallthrough
	case conflict:
		return api.Committed{}, errOtherRun
	}
	return api.Committed{}, err
}

var errSkipsUnstored = errors.New("--skip would leave out records that are not stored, as after a restore")

var errOtherRun = api.ErrConflict.Errorf("another run is storing the same input, or has finished it")

// end has the cluster forget the import.
func (a *appender) end(ctx context.Context) error {
	if a.name == "" || a.untracked {
		return nil
	}
	_, err := wire.EndImport.Call(ctx, a.backend, &wire.ImportRequest{Topic: a.Topic, Import: a.name})
	return err
}
