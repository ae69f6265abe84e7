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

// Each commit also stores the import's progress in the cluster, under a name that is
// derived from the input. A later run finds that progress, checks that its own input
// begins with the same records, and resumes after them.
//
// A file is identified by its base name and its first record. A pipe may be a live stream,
// whose records are new even if they look like an earlier run's. So a pipe counts as a
// repeat only if its head, the first 1,000 records or MiB, is the same and arrives at
// once.
const (
	headRecords = 1000
	// headWait is how long to wait for the rest of a pipe's head after its first record.
	// repeatWait replaces it if an unfinished import began with the same record.
	headWait   = 100 * time.Millisecond
	repeatWait = 10 * time.Second
)

// prefix summarizes the records at the beginning of an input.
type prefix struct {
	rows   int64
	bytes  int
	digest uint64
	// first is the digest after the first record, and head after the head. Each is 0 until
	// then.
	first, head uint64
	// rowsThroughLastGood counts the rows up to the last one that was not a bad line.
	rowsThroughLastGood int64
}

func (p prefix) with(records ...input.Record) prefix {
	for i := range records {
		r := &records[i]
		p.rows, p.bytes = p.rows+1, p.bytes+recordBytes(r)
		p.digest = digest([]uint64{p.digest, fingerprint(r.Key, r.Type, r.EventTime, r.Value)})
		if r.Value != nil {
			p.rowsThroughLastGood = p.rows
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

// resumer is the state that an appender needs to resume an import.
type resumer struct {
	// baseName is the input's name without its directory. isFile is false for a pipe.
	baseName string
	isFile   bool
	// again is the flag --again.
	again bool
	note  func(string)

	// consumed summarizes the records that have been skipped or stored.
	consumed prefix
	// name identifies the import, or is "" until enough has been read. stored is the
	// progress that the cluster has under that name.
	name   string
	stored wire.Progress
	// neverResume is true if another run's records must not count as this run's. untracked
	// is true if records are stored without their progress, because another run has the
	// name or the cluster is being upgraded.
	neverResume, untracked bool
}

// nameFor returns the name of the import that begins with p, or "" if p is too short.
func (r *resumer) nameFor(p prefix) string {
	switch {
	case r.isFile && p.rows > 0:
		return fmt.Sprintf("file-%016x", digest([]uint64{xxhash.Sum64String(r.baseName), p.first}))
	case p.head != 0:
		return fmt.Sprintf("%s%016x", pipeNamePrefix(p), p.head)
	}
	return ""
}

// pipeNamePrefix returns the common start of the names of all pipes with p's first record.
func pipeNamePrefix(p prefix) string { return fmt.Sprintf("pipe-%016x-", p.first) }

func (a *appender) listImports(ctx context.Context, name string) ([]wire.Import, error) {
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

// findEarlierRun sets name and stored, before anything is stored.
func (a *appender) findEarlierRun(ctx context.Context, batches *backlog) error {
	ahead := func(least int, wait time.Duration) (p prefix, ended bool) {
		records, ended := batches.peek(least, wait)
		if ctx.Err() != nil { // The reader may still be adding to a.consumed.
			return prefix{}, true
		}
		return a.consumed.with(records...), ended
	}
	p, ended := ahead(1, 0)
	if !ended && a.nameFor(p) == "" {
		p, ended = ahead(headRecords-int(a.consumed.rows), headWait)
	}
	if !ended && a.nameFor(p) == "" && !a.again {
		similar, err := a.listImports(ctx, pipeNamePrefix(p))
		if err != nil {
			return err
		}
		if len(similar) > 0 {
			p, _ = ahead(headRecords-int(a.consumed.rows), repeatWait)
		}
	}
	a.name = a.nameFor(p)
	if a.neverResume = a.name == "" || a.again; a.name == "" {
		return nil
	}
	if err := a.loadProgress(ctx); err != nil || a.stored.Rows == 0 {
		return err
	}
	switch {
	case a.again:
		a.stored = wire.Progress{}
		return a.markFinished(ctx)
	case a.consumed.rowsThroughLastGood > a.stored.Rows:
		return fmt.Errorf("%w: the cluster has this input only through record %d; give --skip %[2]d to go on from there, or add --again to leave them out",
			errSkipsUnstored, a.stored.Rows)
	}
	return nil
}

func (a *appender) loadProgress(ctx context.Context) error {
	list, err := a.listImports(ctx, a.name)
	if a.stored = (wire.Progress{}); len(list) > 0 && list[0].Import == a.name {
		a.stored = list[0].Progress
	}
	return err
}

// inStoredPart reports whether an earlier run has stored the next records.
func (a *appender) inStoredPart() bool {
	return a.stored.Rows > 0 && a.consumed.rows < a.stored.Rows // Until stored is set, the reading goroutine owns consumed.
}

// skipStored returns the records of a batch that an earlier run has not stored. At the end
// of the stored part, it checks that the records were the same.
func (a *appender) skipStored(batch []input.Record) ([]input.Record, error) {
	n := min(int64(len(batch)), a.stored.Rows-a.consumed.rows)
	if a.consumed = a.consumed.with(batch[:n]...); a.inStoredPart() {
		return nil, nil
	}
	if a.consumed.progress() != a.stored {
		return nil, a.mismatchError()
	}
	a.Skip, a.unsure = a.stored.Rows, unsureCommit{}
	a.note(fmt.Sprintf("An earlier run stored the first %s, and this one goes on from there. --again stores them all.", output.Count(a.Skip, "record")))
	return batch[n:], nil
}

func (a *appender) mismatchError() error {
	return fmt.Errorf("an unfinished run stored the first %s of an input that began like this one, but has others among them; "+
		"give --skip %d if it is that input with corrections, or --again to store all of this one", output.Count(a.stored.Rows, "record"), a.stored.Rows)
}

// errAlreadyStored means that the cluster has more of the input than this run knew, so the
// batch must be checked against that.
var errAlreadyStored = errors.New("an earlier run has stored more")

// commit stores records, and advances the import's progress to next.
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
	case a.neverResume && (conflict || errors.Is(err, api.ErrWrongState)):
		a.untracked = true
		return a.client.Commit(ctx, c)
	case conflict && a.Records == 0: // The last commit of a run that was killed can arrive late.
		if err := a.loadProgress(ctx); err != nil {
			return api.Committed{}, err
		}
		if a.inStoredPart() {
			return api.Committed{}, errAlreadyStored
		}
		fallthrough
	case conflict:
		return api.Committed{}, errOtherRun
	}
	return api.Committed{}, err
}

var errSkipsUnstored = errors.New("--skip would leave out records that are not stored, as after a restore")

var errOtherRun = api.ErrConflict.Errorf("another run is storing the same input, or has finished it")

// markFinished makes the cluster forget the import, so that the next run stores the input
// anew.
func (a *appender) markFinished(ctx context.Context) error {
	if a.name == "" || a.untracked {
		return nil
	}
	_, err := wire.EndImport.Call(ctx, a.backend, &wire.ImportRequest{Topic: a.Topic, Import: a.name})
	return err
}
