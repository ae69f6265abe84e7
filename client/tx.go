package client

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
)

// Tx is a transaction. It reads the log as it was at its first read, and sees its
// own writes, which have no position, partition or time yet. It must not be used
// after the function that it was given to has returned.
type Tx struct {
	client *Client
	// page is set in a projection's or route's handler.
	page *pageScope
	// handling is set in any handler.
	handling *handling
	ended    atomic.Bool

	// fixing is held during the read that fixes the head, and no user code runs then.
	fixing sync.Mutex
	head   atomic.Pointer[api.Position]

	mu     sync.Mutex
	writes []write
	cells  map[cellKey]*cell
	// latest is the cell that was used last, which an update wants again at once.
	latest     *cell
	conditions []api.Condition
	// records and bytes are, at most, the size of the commit.
	records, bytes int
	// spoiledBy is a read's error after which the transaction cannot commit.
	spoiledBy error
	// key is the idempotency key of a handler's commit, for the writes from keyedAt on.
	key     string
	keyedAt int
}

type cellKey struct{ topic, key string }

// cell is what a transaction knows of one key.
type cell struct {
	key cellKey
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

// write is an appended record, or a table's state, which a later one of the same key
// replaces. A page has one for each record, so it is kept small.
type write struct {
	record *api.Draft // nil for a state
	// stored is what a read of the key finds afterwards: nil if it is deleted.
	stored []byte
	cell   *cell
	// previous is what cell.write was before.
	previous int
}

// draft returns the record that write i stores, unless it is a replaced state. The
// caller holds tx.mu.
func (tx *Tx) draft(i int) (_ api.Draft, ok bool) {
	switch w := &tx.writes[i]; {
	case w.record != nil:
		return *w.record, true
	case w.cell.write == i+1:
		return api.Draft{Topic: w.cell.key.topic, Key: w.cell.key.key, Value: w.stored, JSON: w.stored != nil, Tombstone: w.stored == nil}, true
	}
	return api.Draft{}, false
}

func newTx(c *Client, page *pageScope) *Tx {
	return &Tx{client: c, page: page, cells: map[cellKey]*cell{}}
}

func (tx *Tx) end() { tx.ended.Store(true) }

func (tx *Tx) usable() error {
	if tx.ended.Load() {
		return api.ErrInvalid.Errorf("the transaction is over; use it only until the function that was given it returns")
	}
	return nil
}

// Append adds records to the transaction. In a projection's handler, records for
// other topics than its tables are dropped during a replay, since they have been
// emitted before.
func (tx *Tx) Append(topic string, records ...api.Draft) error {
	records, err := addressed(nil, topic, records)
	if err != nil {
		return err
	}
	return tx.append(records)
}

func (tx *Tx) append(records []api.Draft) error {
	if err := cmp.Or(tx.usable(), checkEncoded(records)); err != nil || len(records) == 0 {
		return err
	}
	if err := encoded.CheckCommit(&api.Commit{Records: records}); err != nil {
		return err
	}
	for _, r := range records {
		r.Value, r.Tags, r.Headers = bytes.Clone(r.Value), slices.Clone(r.Tags), maps.Clone(r.Headers)
		if r.Partition != nil {
			r.Partition = new(*r.Partition)
		}
		w := write{record: &r}
		if w.stored = r.Value; r.Tombstone {
			w.stored = nil
		} else if r.Value == nil {
			w.stored = []byte{}
		}
		tx.add(cellKey{r.Topic, r.Key}, w)
	}
	return nil
}

func (tx *Tx) add(key cellKey, w write) {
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
func (tx *Tx) cell(key cellKey) *cell {
	if tx.latest != nil && tx.latest.key == key {
		return tx.latest
	}
	if tx.latest = tx.cells[key]; tx.latest == nil {
		tx.latest = &cell{key: key}
		tx.cells[key] = tx.latest
	}
	return tx.latest
}

// mark returns a place to roll back to.
func (tx *Tx) mark() int {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	return len(tx.writes)
}

// rollBack undoes the writes since a mark. The conditions stay, because the
// decision to roll back rests on what was read.
func (tx *Tx) rollBack(mark int) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	mark = min(mark, len(tx.writes))
	for _, w := range slices.Backward(tx.writes[mark:]) {
		if w.cell != nil {
			w.cell.write = w.previous
		}
	}
	if tx.writes = tx.writes[:mark]; mark <= tx.keyedAt {
		tx.key = ""
	}
}

// halfFull reports whether the commit has reached half of one of its limits. The
// caller holds tx.mu.
func (tx *Tx) halfFull() bool {
	return tx.records > api.MaxCommitRecords/2 || tx.bytes > api.MaxCommitBytes/2 || len(tx.conditions) > api.MaxCommitConditions/2
}

// commit ends the transaction, and returns its records and conditions.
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
	return api.Commit{Records: records, Conditions: tx.conditions, IdempotencyKey: tx.key}
}

func (tx *Tx) spoiled() error {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	return tx.spoiledBy
}
