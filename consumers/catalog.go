package consumers

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/btree"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers/jobs"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/partitions"
)

// Catalog is an immutable snapshot of all consumers.
type Catalog struct {
	byID *btree.Map[ID, *Consumer]
	// byKey holds current versions only.
	byKey *btree.Map[string, ID]
	// readers is keyed by [readerKey].
	readers *btree.Map[string, ID]
	// deadlines is keyed by deadline and ID.
	deadlines *btree.Map[string, deadline]
}

type deadline struct {
	at store.Elapsed
	id ID
}

func (d deadline) key() string { return string(store.Consumers.Key(uint64(d.at), uint64(d.id))) }

// The lists that are stored in pages beside a consumer's row.
const (
	slotsList = iota
	leasesList
	instancesList
	retriesList
)

func rowKey(id ID) []byte               { return store.Consumers.Key(0, uint64(id)) }
func listKey(id ID, list uint64) []byte { return store.Consumers.Key(1, uint64(id), list) }

// Load reads the catalog.
func Load(rows *store.Reader) *Catalog {
	cat := &Catalog{new(btree.Map[ID, *Consumer]), new(btree.Map[string, ID]), new(btree.Map[string, ID]), new(btree.Map[string, deadline])}
	for _, value := range rows.Prefixed(store.Consumers.Key(0)) {
		c := store.Decode[*Consumer](value)
		c.Slots = store.LoadPages[Slot](rows, listKey(c.ID, slotsList))
		c.Leases = store.LoadPages[partitions.Lease](rows, listKey(c.ID, leasesList))
		c.Instances = store.LoadPages[Instance](rows, listKey(c.ID, instancesList))
		c.Retries = store.LoadPages[jobs.RetryList](rows, listKey(c.ID, retriesList))
		c.Load(rows, uint64(c.ID), c.Key.String())
		c.notePlainSlots()
		cat.index(nil, c)
	}
	return cat
}

func readerKey(topic string, c *Consumer) string {
	if c.Role != "" {
		return topic + " " + c.Key.String() + " old"
	}
	return topic + " " + c.Key.String()
}

// index replaces old with c. Either may be nil.
func (cat *Catalog) index(old, c *Consumer) {
	sameTopics := old != nil && c != nil && old.Role == c.Role && slices.Equal(old.Settings.Topics, c.Settings.Topics)
	if old != nil {
		cat.deadlines.Delete(deadline{old.Deadline(), old.ID}.key())
		if !sameTopics {
			cat.byID.Delete(old.ID)
			if old.Role == "" {
				cat.byKey.Delete(old.Key.String())
			}
			for _, topic := range old.Settings.Topics {
				cat.readers.Delete(readerKey(topic, old))
			}
		}
	}
	if c == nil {
		return
	}
	cat.byID.Set(c.ID, c)
	if d := (deadline{c.Deadline(), c.ID}); d.at != 0 {
		cat.deadlines.Set(d.key(), d)
	}
	if !sameTopics {
		if c.Role == "" {
			cat.byKey.Set(c.Key.String(), c.ID)
		}
		for _, topic := range c.Settings.Topics {
			cat.readers.Set(readerKey(topic, c), c.ID)
		}
	}
}

// Get returns the consumer with this ID, or nil.
func (cat *Catalog) Get(id ID) *Consumer {
	c, _ := cat.byID.Get(id)
	return c
}

// Member returns an instance and its consumer. The instance is nil if either is gone.
func (cat *Catalog) Member(m command.Member) (*Consumer, *Instance) {
	c := cat.Get(ID(m.Consumer))
	if c == nil {
		return nil, nil
	}
	return c, c.Instance(partitions.InstanceID(m.Instance))
}

// Members yields every instance of every version of a consumer.
func (cat *Catalog) Members() iter.Seq2[*Consumer, *Instance] {
	return func(yield func(*Consumer, *Instance) bool) {
		cat.byID.Scan(func(_ ID, c *Consumer) bool {
			for i := range c.Instances {
				if !yield(c, &c.Instances[i]) {
					return false
				}
			}
			return true
		})
	}
}

// Find returns the consumer with this key.
func (cat *Catalog) Find(key api.ConsumerKey) (*Consumer, *api.Error) {
	id, ok := cat.byKey.Get(key.String())
	if !ok {
		return nil, api.ErrConsumerNotFound.Errorf("there is no %s %q; declare it first", key.Type, key.Name)
	}
	return cat.Get(id), nil
}

// Count returns the number of consumers.
func (cat *Catalog) Count() int { return cat.byKey.Len() }

// All yields the consumers by type, then name.
func (cat *Catalog) All() iter.Seq[*Consumer] {
	return func(yield func(*Consumer) bool) {
		cat.byKey.Scan(func(_ string, id ID) bool { return yield(cat.Get(id)) })
	}
}

// AllVersions is like [Catalog.All], but also yields each consumer's old version, if it has one,
// after the current version.
func (cat *Catalog) AllVersions() iter.Seq[*Consumer] {
	return func(yield func(*Consumer) bool) {
		for c := range cat.All() {
			if old := cat.OldVersion(c); !yield(c) || old != nil && !yield(old) {
				return
			}
		}
	}
}

// Readers returns the consumers of a topic, including old versions, by type and then name.
func (cat *Catalog) Readers(topic string) (list []*Consumer) {
	cat.readers.Ascend(topic+" ", func(key string, id ID) bool {
		if !strings.HasPrefix(key, topic+" ") {
			return false
		}
		list = append(list, cat.Get(id))
		return true
	})
	return list
}

// NextDue returns the consumer whose deadline comes first, or nil.
func (cat *Catalog) NextDue() (*Consumer, store.Elapsed) {
	_, d, _ := cat.deadlines.Min()
	return cat.Get(d.id), d.at
}

// Writer builds the next catalog.
type Writer struct {
	*Catalog
	previous *Catalog
	changed  map[ID]api.ConsumerKey

	// Advanced lists the instances whose checkpoints [Writer.PutCommitted] has moved, and
	// Reassigned holds the consumers that have changed in any other way.
	Advanced   []partitions.InstanceID
	Reassigned map[ID]bool
}

// Writer starts the catalog that follows cat. It may be called once on a catalog.
func (cat *Catalog) Writer() *Writer {
	next := &Catalog{cat.byID.Copy(), cat.byKey.Copy(), cat.readers.Copy(), cat.deadlines.Copy()}
	return &Writer{Catalog: next, previous: cat, changed: map[ID]api.ConsumerKey{}, Reassigned: map[ID]bool{}}
}

// Put adds or replaces a consumer, which must not be changed afterwards.
func (w *Writer) Put(c *Consumer) {
	c.notePlainSlots()
	w.index(w.Get(c.ID), c)
	w.changed[c.ID], w.Reassigned[c.ID] = c.Key, true
}

// PutCommitted is [Consumer.Reconcile] and [Writer.Put] for a settled consumer after a commit.
func (w *Writer) PutCommitted(c *Consumer, moves []Move) {
	for _, m := range moves {
		c.Slots[m.Slot].followCheckpoint()
		if owner := c.Leases[m.Slot].Owner; len(w.Advanced) == 0 || w.Advanced[len(w.Advanced)-1] != owner {
			w.Advanced = append(w.Advanced, owner)
		}
	}
	w.index(w.Get(c.ID), c)
	w.changed[c.ID] = c.Key
}

// SetDeadline is [Instance.SetDeadline] for an instance that may have gone.
func (w *Writer) SetDeadline(env *Env, d command.Deadline) (set bool) {
	if c, in := w.cloneForInstance(d.Member); in != nil {
		set = in.SetDeadline(env, d)
		w.Put(c)
	}
	return set
}

// Renew renews an instance that is still a member, and raises its sequence number. That concerns
// no open poll, so the consumer does not count as reassigned.
func (w *Writer) Renew(env *Env, m command.Member, sequence uint64) {
	if c, in := w.cloneForInstance(m); in != nil {
		in.Renew(env)
		in.Sequence = max(in.Sequence, sequence)
		w.PutCommitted(c, nil)
	}
}

// cloneForInstance is [Catalog.Member] on a copy of the consumer whose instances can be changed.
func (w *Writer) cloneForInstance(m command.Member) (*Consumer, *Instance) {
	c, in := w.Member(m)
	if in == nil {
		return nil, nil
	}
	d := *c
	d.Instances = slices.Clone(c.Instances)
	return &d, d.Instance(in.ID)
}

// Delete removes a consumer, with its skipped records, dead letters and retries.
func (w *Writer) Delete(env *Env, c *Consumer) {
	c.saveEmitMarks(env, nil)
	w.index(c, nil)
	w.changed[c.ID], w.Reassigned[c.ID] = c.Key, true
	env.Writes.DeletePrefix(store.Skipped.Key(uint64(c.ID)))
	env.Writes.DeletePrefix(store.DeadLetters.Key(uint64(c.ID)))
	if len(c.Retries) > 0 {
		env.Writes.DeletePrefix(store.Retries.Key(uint64(c.ID)))
	}
}

// Finish writes the rows that differ from the previous catalog. It returns the new catalog and
// the keys of the consumers that changed.
func (w *Writer) Finish(b *store.Batch) (next *Catalog, changed []api.ConsumerKey) {
	for _, id := range slices.Sorted(maps.Keys(w.changed)) {
		changed = append(changed, w.changed[id])
		old, c := w.previous.Get(id), w.Get(id)
		if old == nil {
			old = new(Consumer)
		}
		if c == nil {
			b.Delete(rowKey(id))
			c = new(Consumer)
		} else {
			b.Set(rowKey(id), store.Encode(c))
		}
		store.SavePages(b, listKey(id, slotsList), old.Slots, c.Slots)
		store.SavePages(b, listKey(id, leasesList), old.Leases, c.Leases)
		store.SavePages(b, listKey(id, instancesList), old.Instances, c.Instances)
		store.SavePages(b, listKey(id, retriesList), old.Retries, c.Retries)
		jobs.SaveJobs(b, uint64(id), old.Jobs, c.Jobs)
	}
	return w.Catalog, changed
}
