package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client/internal/runner"
	"github.com/logd/logd/internal/jsonform"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

// atHead makes one request as of the transaction's head, and returns that head. The first
// request has no until, and the head that it returns becomes the transaction's.
func (tx *Tx) atHead(topic string, request func(until *api.Position, f wire.Freshness) (api.Position, error)) (api.Position, error) {
	if err := tx.usable(); err != nil {
		return 0, err
	}
	var f wire.Freshness
	if tx.page != nil && tx.page.owns(topic) {
		f.Lease = tx.page.lease
	}
	tx.firstRead.Lock()
	head := tx.head.Load()
	if head == nil {
		defer tx.firstRead.Unlock()
		seen, err := request(nil, f)
		if err == nil {
			tx.head.Store(&seen)
		}
		return seen, tx.abortIfFatal(err, false)
	}
	tx.firstRead.Unlock()
	// Any node that has the head can answer, without asking the leader.
	f.Consistency, f.MinPosition = api.Connected, *head
	_, err := request(head, f)
	if errors.Is(err, api.ErrWaitTimeout) { // That node is far behind, and must catch up.
		f.Consistency = api.Linearizable
		_, err = request(head, f)
	}
	return *head, tx.abortIfFatal(err, true)
}

// abortIfFatal returns err. It first aborts the transaction if the lease is lost, or if
// compaction has passed its head. Only a new transaction can succeed then.
func (tx *Tx) abortIfFatal(err error, atFixedHead bool) error {
	if runner.IsOwnershipLost(err) || atFixedHead && errors.Is(err, api.ErrHistoryMissing) {
		tx.mu.Lock()
		defer tx.mu.Unlock()
		tx.abortedBy = err
	}
	return err
}

// addCondition adds a condition, unless the last one implies it. The positions are
// compared because the last one may be on a cached row, which can be newer than the
// transaction's head.
func (tx *Tx) addCondition(c api.Condition) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if n := len(tx.conditions); n > 0 {
		last := tx.conditions[n-1]
		if last.After <= c.After && last.Topic == c.Topic && last.Key == c.Key && slices.Equal(last.Tags, c.Tags) && slices.Equal(last.Types, c.Types) {
			return
		}
	}
	c.Tags, c.Types = slices.Clone(c.Tags), slices.Clone(c.Types)
	tx.conditions = append(tx.conditions, c)
}

// ownWrites returns the transaction's writes that match, oldest first.
func (tx *Tx) ownWrites(match func(*api.Draft) bool) []api.Record {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	var records []api.Record
	var w api.Draft
	for i := range tx.writes {
		var ok bool
		if w, ok = tx.draft(i); ok && match(&w) {
			records = append(records, api.Record{
				Topic: w.Topic, Key: w.Key, Type: w.Type, Tags: slices.Clone(w.Tags), Headers: maps.Clone(w.Headers),
				HeaderList: cloneHeaders(w.HeaderList), EventTime: w.EventTime, Value: bytes.Clone(w.Value), JSON: w.JSON, Tombstone: w.Tombstone,
			})
		}
	}
	return records
}

// Read is [Client.Read] within the transaction. The query must name a Topic, and have a
// Key, Tags or AllKeys. Beyond that it may have only Types, Start, Reverse and Limit.
//
// The transaction will conflict with any new record that has the query's Key or, without
// one, all its Tags. With AllKeys alone, that is any new record of the topic. Types narrow
// each case.
//
// In a handler, the query may also have an Until that is not after the record being
// handled. Such a read of the past never conflicts, and a rebuild can repeat it.
func (tx *Tx) Read(ctx context.Context, q Query) iter.Seq2[api.Record, error] {
	return sequence(func(yield func(api.Record, error) bool) error { return tx.read(ctx, &q, yield) })
}

func (tx *Tx) read(ctx context.Context, q *Query, yield func(api.Record, error) bool) error {
	if q.Topic == "" {
		return validate.Invalid("topic", "a transaction reads one topic at a time; name it")
	}
	if q.Key == "" && len(q.Tags) == 0 && !q.AllKeys {
		return validate.Invalid("key", "it is empty; give a Key or Tags, or set AllKeys to read every key of topic %q", q.Topic)
	}
	if h := cmp.Or(tx.handling, handlingOf(ctx)); h.isPast(q) && (tx.page == nil || !tx.page.owns(q.Topic)) {
		if err := tx.usable(); err != nil {
			return err
		}
		tx.client.Read(context.WithValue(ctx, handlingKey{}, h), *q)(yield)
		return nil
	}
	if len(q.Partitions) > 0 || q.Cursor != "" || q.Until != 0 || !q.UntilTime.IsZero() || q.Consistency != "" || q.MinPosition != 0 {
		return validate.Invalid("query", "a transaction reads up to its own head; give only Topic, Key, AllKeys, Tags, Types, Start, Reverse and Limit")
	}
	s, err := newScan(tx.client.conn(), q)
	if err == nil {
		err = tx.consult(ctx, q.Topic)
	}
	if err != nil {
		return err
	}
	var own []api.Record
	if !q.Reverse || q.Start.Kind == "" || q.Start.Kind == api.StartLatest {
		own = tx.ownWrites(q.matches)
	}
	if q.Reverse {
		slices.Reverse(own)
	}
	emitOwn := func() bool {
		return !slices.ContainsFunc(own, func(r api.Record) bool { return !s.emit(r, yield) })
	}
	for first := true; ; first = false {
		var page *wire.Page
		head, err := tx.atHead(q.Topic, func(until *api.Position, f wire.Freshness) (api.Position, error) {
			if s.req.Freshness = f; !q.Reverse {
				s.req.Until = until
			} else if first && until != nil && (q.Start.Kind == "" || q.Start.Kind == api.StartLatest) {
				s.req.Start, s.req.From = "", until
			}
			var err error
			if page, err = s.next(ctx); err != nil {
				return 0, err
			}
			return page.Head, nil
		})
		if err != nil {
			return err
		}
		if first {
			condition := api.Condition{Topic: q.Topic, Key: q.Key, Types: q.Types, After: head}
			if q.Key == "" {
				condition.Tags = q.Tags
			}
			if tx.addCondition(condition); q.Reverse && !emitOwn() {
				return nil
			}
		}
		for r := range page.Records.All() {
			if r.Position <= head && !s.emit(r.Decode(), yield) {
				return nil
			}
		}
		if page.CaughtUp {
			break
		}
	}
	if !q.Reverse {
		emitOwn()
	}
	return nil
}

func (q *Query) matches(d *api.Draft) bool {
	return d.Topic == q.Topic && (q.Key == "" || d.Key == q.Key) &&
		(len(q.Types) == 0 || slices.Contains(q.Types, d.Type)) &&
		!slices.ContainsFunc(q.Tags, func(tag string) bool { return !slices.Contains(d.Tags, tag) })
}

// Latest is [Client.Latest] in the transaction, which will conflict with any new
// record of the key, whether or not it has one now.
func (tx *Tx) Latest(ctx context.Context, topic, key string) (api.Record, error) {
	if err := tx.consult(ctx, topic); err != nil {
		return api.Record{}, err
	}
	records := tx.ownWrites(func(d *api.Draft) bool { return d.Topic == topic && d.Key == key })
	if len(records) == 0 || key == "" {
		records = nil
		head, err := tx.lookUp(ctx, topic, []string{key}, func(r *encoded.Record) { records = append(records, r.Decode()) })
		if err != nil {
			return api.Record{}, err
		}
		tx.addCondition(api.Condition{Topic: topic, Key: key, After: head})
	}
	if n := len(records); n > 0 && !records[n-1].Tombstone {
		return records[n-1], nil
	}
	missing := api.ErrKeyNotFound.Errorf("topic %q has no record with key %q", topic, key)
	missing.Topic, missing.Key = topic, key
	return api.Record{}, missing
}

// lookUp calls found with the latest record of each key that has one, and returns
// the transaction's head.
func (tx *Tx) lookUp(ctx context.Context, topic string, keys []string, found func(*encoded.Record)) (head api.Position, err error) {
	for len(keys) > 0 && err == nil {
		head, err = tx.atHead(topic, func(until *api.Position, f wire.Freshness) (api.Position, error) {
			req := wire.LookupRequest{Topic: topic, Until: until, Freshness: f}
			req.SetKeys(keys[:min(len(keys), maxLookupKeys)])
			reply, err := wire.Lookup.Call(ctx, tx.client.conn(), &req)
			if err != nil {
				return 0, err
			}
			for r := range reply.Records.All() {
				found(r)
			}
			keys = keys[min(max(reply.Answered, 1), len(keys)):]
			return reply.Head, nil
		})
	}
	return head, err
}

// maxLookupKeys keeps a request within its limit even if every key is as long as
// it can be, and escaped.
const maxLookupKeys = 2000

// state lists a read-model topic by key, with the transaction's writes merged in.
// The transaction will conflict with any new record of the topic.
func (tx *Tx) state(ctx context.Context, topic, prefix string, yield func(api.Record) bool) error {
	if err := tx.consult(ctx, topic); err != nil {
		return err
	}
	prefix = jsonform.KeyBytes(prefix)
	latest := map[string]api.Record{} // by the bytes of the key
	for _, r := range tx.ownWrites(func(d *api.Draft) bool {
		return d.Topic == topic && strings.HasPrefix(jsonform.KeyBytes(d.Key), prefix)
	}) {
		latest[jsonform.KeyBytes(r.Key)] = r
	}
	// Merge the two lists. unsent is the written keys that have not been yielded yet.
	unsent, wanted := slices.Sorted(maps.Keys(latest)), true
	yieldWritten := func(due func(key string) bool) {
		for ; wanted && len(unsent) > 0 && due(unsent[0]); unsent = unsent[1:] {
			r := latest[unsent[0]]
			wanted = r.Tombstone || yield(r)
		}
	}
	req := wire.StateRequest{Topic: topic, Prefix: prefix, Limit: fullPageRecords}
	fetch := func() (reply *wire.StateReply, _ error) {
		head, err := tx.atHead(topic, func(until *api.Position, f wire.Freshness) (_ api.Position, err error) {
			req.Until, req.Freshness = until, f
			if reply, err = wire.State.Call(ctx, tx.client.conn(), &req); err != nil {
				return 0, err
			}
			return reply.Head, nil
		})
		if err == nil {
			tx.addCondition(api.Condition{Topic: topic, After: head})
		}
		return reply, err
	}
	err := pageThroughState(&req, fetch, func(r api.Record) bool {
		yieldWritten(func(key string) bool { return key <= jsonform.KeyBytes(r.Key) })
		_, replaced := latest[jsonform.KeyBytes(r.Key)]
		wanted = wanted && (replaced || yield(r))
		return wanted
	})
	if err == nil {
		yieldWritten(func(string) bool { return true })
	}
	return err
}

// get returns a key's value, or nil if it has none, and adds a condition on the key.
func (tx *Tx) get(ctx context.Context, key topicKey) ([]byte, error) {
	if err := tx.consult(ctx, key.topic); err != nil {
		return nil, err
	}
	tx.mu.Lock()
	defer tx.mu.Unlock()
	c := tx.cell(key)
	if c.write > 0 {
		return tx.writes[c.write-1].stored, nil
	}
	if !c.loaded && tx.page != nil && tx.page.owns(key.topic) {
		c.row, c.loaded = tx.page.cache.get(key)
	}
	if !c.loaded {
		if err := tx.load(ctx, key); err != nil {
			return nil, err
		}
	}
	if !c.read {
		c.read = true
		tx.conditions = append(tx.conditions, api.Condition{Topic: key.topic, Key: key.key, After: c.asOf})
	}
	return c.value, nil
}

// load fills in a key's cell, and those of the keys that the page will probably need next.
// The caller holds tx.mu, which is released during the request.
func (tx *Tx) load(ctx context.Context, key topicKey) error {
	values := map[string][]byte{key.key: nil}
	keys := []string{key.key}
	if tx.page != nil {
		cached := tx.page.owns(key.topic)
		tx.page.likelyKeys(key, func(likely string) {
			k := topicKey{key.topic, likely}
			if _, listed := values[likely]; listed || tx.cells[k] != nil && tx.cells[k].loaded {
				return
			}
			if _, known := tx.page.cache.get(k); !known || !cached {
				values[likely], keys = nil, append(keys, likely)
			}
		})
	}
	tx.mu.Unlock()
	head, err := tx.lookUp(ctx, key.topic, keys, func(r *encoded.Record) {
		var f encoded.Fields
		if r.Body.Parse(&f) && !f.Tombstone {
			values[string(f.Key)] = append([]byte{}, f.Value...)
		}
	})
	tx.mu.Lock()
	if err != nil {
		return err
	}
	for _, k := range keys {
		if c := tx.cell(topicKey{key.topic, k}); !c.loaded {
			c.row, c.loaded = row{values[k], head}, true
		}
	}
	return nil
}
