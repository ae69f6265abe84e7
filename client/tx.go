package client

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client/internal/unencodable"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/tracing"
)

// Tx is a transaction. Its reads see the log as it was at the first of them, together with
// its own writes, which have no position, partition or time yet. Each read adds a
// condition to the commit. A Tx must not be used after the function that it was given to
// has returned.
type Tx struct {
	client *Client
	// page is set in a projection's or route's handler.
	page *pageScope
	// handling is set in any handler.
	handling *handling
	ended    atomic.Bool
	// origin is that of the records which are appended now. It is nil unless the client traces.
	origin atomic.Pointer[tracing.Origin]

	// firstRead is held during the read that sets head, the position that all reads are as
	// of. No user code runs while it is held.
	firstRead sync.Mutex
	head      atomic.Pointer[api.Position]

	mu     sync.Mutex
	writes []write
	cells  map[topicKey]*cell
	// spareCells are allocated together, and not yet in cells.
	spareCells []cell
	// latest is the cell that was used last. It saves a lookup when a Put follows a Get.
	latest     *cell
	conditions []api.Condition
	// records, schedules and bytes are upper bounds on the size of the commit.
	records, schedules, bytes int
	// abortedBy is the error of a read after which the transaction cannot commit.
	abortedBy error
	// key is the idempotency key of a handler's commit. It was set for writes[keyFrom:].
	key     string
	keyFrom int
}

type topicKey struct{ topic, key string }

// cell is what a transaction knows of one key.
type cell struct {
	key topicKey
	row
	loaded bool // whether row is set
	read   bool // whether it has a condition
	// write is the index of its last write, plus one.
	write int
}

// row is a key's latest value, nil if it has none, as of a position.
type row struct {
	value []byte
	asOf  api.Position
}

// write is an appended record, a table's row, or a change of a schedule. A later row with the same
// key replaces an earlier one. A page has a write for each record, so the struct is kept small.
type write struct {
	// A table's row has neither record nor schedule.
	record   *appended
	schedule *scheduleChange
	// stored is what a read of the key finds afterwards: nil if it is deleted.
	stored []byte
	cell   *cell
	// previous is what cell.write was before.
	previous int
}

// draft returns the record for writes[i], or false if that is a schedule, or a row that has been
// replaced. The caller holds tx.mu.
func (tx *Tx) draft(i int) (_ api.Draft, ok bool) {
	switch w := &tx.writes[i]; {
	case w.record != nil:
		return w.record.Draft, true
	case w.schedule == nil && w.cell.write == i+1:
		return api.Draft{Topic: w.cell.key.topic, Key: w.cell.key.key, Value: w.stored, JSON: w.stored != nil, Tombstone: w.stored == nil}, true
	}
	return api.Draft{}, false
}

func newTx(c *Client, page *pageScope) *Tx {
	tx := &Tx{client: c, page: page}
	if page != nil && len(page.earlier) > 0 { // A page reads about as many keys as the one before.
		keys := min(len(page.earlier), len(page.rest))
		tx.cells, tx.spareCells, tx.conditions = make(map[topicKey]*cell, keys), make([]cell, keys), make([]api.Condition, 0, keys)
	}
	return tx
}

func (tx *Tx) end() { tx.ended.Store(true) }

func (tx *Tx) usable() error {
	if tx.ended.Load() {
		return api.ErrInvalid.Errorf("the transaction is over; use it only until the function that was given it returns")
	}
	return nil
}

// Append validates and copies records, and adds them to the transaction. While a
// projection replays records that it has handled before, appends to topics other than its
// tables are dropped, because they were emitted the first time.
func (tx *Tx) Append(topic string, records ...api.Draft) error {
	records, err := withTopic(nil, topic, records)
	if err != nil {
		return err
	}
	return tx.append(records)
}

func (tx *Tx) append(records []api.Draft) error {
	if err := cmp.Or(tx.usable(), unencodable.Check(records)); err != nil || len(records) == 0 {
		return err
	}
	if err := encoded.CheckCommit(&api.Commit{Records: records}); err != nil {
		return err
	}
	for _, r := range records {
		r = cloneDraft(r)
		w := write{record: &appended{r, tx.origin.Load()}}
		if w.stored = r.Value; r.Tombstone {
			w.stored = nil
		} else if r.Value == nil {
			w.stored = []byte{}
		}
		tx.add(topicKey{r.Topic, r.Key}, w)
	}
	return nil
}

func cloneDraft(r api.Draft) api.Draft {
	r.Value, r.Tags, r.Headers = bytes.Clone(r.Value), slices.Clone(r.Tags), maps.Clone(r.Headers)
	r.HeaderList = cloneHeaders(r.HeaderList)
	if r.Partition != nil {
		r.Partition = new(*r.Partition)
	}
	return r
}

func cloneHeaders(list []api.Header) []api.Header {
	list = slices.Clone(list)
	for i := range list {
		list[i].Value = bytes.Clone(list[i].Value)
	}
	return list
}

func (tx *Tx) add(key topicKey, w write) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.page != nil && tx.page.drops(key.topic) {
		return
	}
	if key.key != "" {
		w.cell = tx.cell(key)
		w.previous, w.cell.write = w.cell.write, len(tx.writes)+1
	}
	if w.previous == 0 || tx.writes[w.previous-1].record != nil {
		tx.records++
	}
	if tx.bytes += len(key.key) + len(w.stored); w.record != nil {
		tx.bytes += len(w.record.Type)
	}
	if tx.writes == nil && tx.page != nil { // Most handlers write once for each record.
		tx.writes = make([]write, 0, len(tx.page.rest))
	}
	tx.writes = append(tx.writes, w)
}

// cell returns a key's cell. The caller holds tx.mu.
func (tx *Tx) cell(key topicKey) *cell {
	if tx.latest != nil && tx.latest.key == key {
		return tx.latest
	}
	if tx.latest = tx.cells[key]; tx.latest == nil {
		tx.latest = tx.newCell(key)
	}
	return tx.latest
}

func (tx *Tx) newCell(key topicKey) *cell {
	if tx.cells == nil {
		tx.cells = map[topicKey]*cell{}
	}
	if len(tx.spareCells) == 0 {
		tx.spareCells = make([]cell, 1+len(tx.cells)/4)
	}
	c := &tx.spareCells[0]
	c.key, tx.cells[key], tx.spareCells = key, c, tx.spareCells[1:]
	return c
}

// mark returns a savepoint for rollBack.
func (tx *Tx) mark() int {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	return len(tx.writes)
}

// rollBack undoes the writes since a mark. The conditions stay, because the decision to
// roll back depends on what was read.
func (tx *Tx) rollBack(mark int) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	mark = min(mark, len(tx.writes))
	for _, w := range slices.Backward(tx.writes[mark:]) {
		if w.cell != nil {
			w.cell.write = w.previous
		}
	}
	if tx.writes = tx.writes[:mark]; mark <= tx.keyFrom {
		tx.key = ""
	}
}

// halfFull reports whether the commit has reached half of one of its limits. The
// caller holds tx.mu.
func (tx *Tx) halfFull() bool {
	return tx.records > api.MaxCommitRecords/2 || tx.bytes > api.MaxCommitBytes/2 || len(tx.conditions) > api.MaxCommitConditions/2 ||
		tx.schedules > api.MaxCommitSchedules/2
}

// commit ends the transaction, and returns its writes and conditions.
func (tx *Tx) commit() api.Commit {
	tx.end()
	tx.mu.Lock()
	defer tx.mu.Unlock()
	records := make([]api.Draft, 0, tx.records)
	for i := range tx.writes {
		if d, ok := tx.draft(i); ok {
			records = append(records, d)
		}
	}
	commit := api.Commit{Records: records, Conditions: tx.conditions, IdempotencyKey: tx.key}
	if tx.schedules > 0 {
		tx.collectSchedules(&commit)
	}
	tx.stamp(&commit)
	return commit
}

func (tx *Tx) abortCause() error {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	return tx.abortedBy
}
