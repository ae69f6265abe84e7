package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	mathrand "math/rand/v2"
	"strings"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

// A workload is a generator and a checker.
type workload struct {
	name string
	// start declares what the workload needs, and starts its processes. It returns
	// what to do once the faults are over and the processes have stopped: wait for
	// consumers, and record the final reads. That is repeated until it succeeds.
	start func(ctx context.Context, r *run) (settle func(context.Context) error, err error)
	check func(*checker)
	// consumers, if set, defines what each of the consumer processes runs for it.
	consumers func(c *client.Client, dir string) ([]*client.Consumer, error)
	// beside, if set, runs in each consumer process until ctx ends.
	beside func(ctx context.Context, c *client.Client, dir string) error
	// quota is how many operations of each kind must succeed.
	quota map[string]int
}

var workloads = []workload{
	logWorkload, registerWorkload, leaseWorkload, bankWorkload, projectionWorkload, resetWorkload,
	queueWorkload("queue", false), queueWorkload("ordered-queue", true), compactionWorkload, retentionWorkload, scheduleWorkload,
	outboxWorkload, floodWorkload, erasureWorkload, kafkaWorkload,
	archiveWorkload, // Last, so that it settles after the others.
}

func (w workload) shortfalls(succeeded func(kind string) int) (list []string) {
	for kind, need := range w.quota {
		if got := succeeded(kind); got < need {
			list = append(list, fmt.Sprintf("%s succeeded %d times, and %d are needed", kind, got, need))
		}
	}
	return list
}

const (
	// opTimeout ends an operation. It is short, so that a frozen node does not hold
	// every process for the length of the fault.
	opTimeout = 3 * time.Second
	// requestIDWindow is how long a request with an ID may still take effect.
	requestIDWindow = time.Minute
)

// process is one sequential client.
type process struct {
	*run
	*mathrand.Rand
	name   string
	serial int
}

func (r *run) process(name string) *process {
	h := fnv.New64a()
	h.Write([]byte(name))
	return &process{run: r, Rand: mathrand.New(mathrand.NewPCG(r.plan.Seed, h.Sum64())), name: name}
}

// spawn starts processes that each repeat a step, with about this pause between,
// until the faults are over. Begin makes a process's step.
func (r *run) spawn(name string, count int, pause time.Duration, begin func(p *process) func(ctx context.Context)) {
	for i := range count {
		p := r.process(fmt.Sprintf("%s-%d", name, i+1))
		step := begin(p)
		r.processes.Go(func() {
			for rpc.Sleep(r.generating, p.between(0, 2*pause)) {
				ctx, cancel := context.WithTimeout(r.generating, opTimeout)
				step(ctx)
				cancel()
			}
		})
	}
}

// each is spawn for processes that keep no state of their own.
func (r *run) each(name string, count int, pause time.Duration, step func(context.Context, *process)) {
	r.spawn(name, count, pause, func(p *process) func(context.Context) {
		return func(ctx context.Context) { step(ctx, p) }
	})
}

// record runs act, and adds it to the history. Value is encoded afterwards, so act may
// fill it in.
func (p *process) record(kind, node string, value any, act func() error) error {
	o := op{Kind: kind, Process: p.name, Node: node, Call: p.recorder.now()}
	err := act()
	p.recorder.add(o, value, err)
	return err
}

// recordAtAnyNode is record on a random node, in JSON a third of the time.
func (p *process) recordAtAnyNode(kind string, value any, act func(node nodeClient) error) error {
	g := pick(p, p.gateways)
	if p.oneIn(3) {
		return p.record(kind, g.node.Name+" json", value, func() error { return act(g.json) })
	}
	return p.record(kind, g.node.Name, value, func() error { return act(g.binary) })
}

// newID returns a name that no other operation of the run has.
func (p *process) newID() string {
	p.serial++
	return fmt.Sprintf("%s.%d", p.name, p.serial)
}

func (p *process) oneIn(n int) bool { return p.IntN(n) == 0 }

func (p *process) between(low, high time.Duration) time.Duration {
	return low + time.Duration(p.Int64N(int64(high-low)))
}

func pick[T any](p *process, list []T) T { return list[p.IntN(len(list))] }

// eventually repeats try until it succeeds, or else returns its last error.
func eventually(ctx context.Context, limit time.Duration, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var last error
	for {
		err := try(ctx)
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if !rpc.Sleep(ctx, 50*time.Millisecond) {
			return fmt.Errorf("after %v: %w", limit, last)
		}
	}
}

func newRequestID() wire.RequestID { return wire.NewRequestID(time.Now().Add(requestIDWindow)) }

// appendID records one attempt to append a record that holds an ID.
func (p *process) appendID(ctx context.Context, kind, topic, key string, padding int) error {
	v := &entry{ID: p.newID(), Key: key}
	return p.recordAtAnyNode(kind, v, func(node nodeClient) error {
		done, err := node.commit(ctx, newRequestID(), api.Commit{Records: []api.Draft{draft(topic, key, v.ID, padding)}})
		v.Position = done.Last
		return err
	})
}

// draft returns a record whose value is an ID, and then padding after a space. For half
// of the IDs that is a JSON string, and for the others it is no text at all.
func draft(topic, key, id string, padding int) api.Draft {
	var seed [32]byte
	copy(seed[:], id)
	random, filler := mathrand.NewChaCha8(seed), make([]byte, padding)
	asJSON := random.Uint64()%2 == 0
	_, _ = random.Read(filler) // It does not compress.
	if asJSON {
		return api.Draft{Topic: topic, Key: key, JSON: true, Value: fmt.Appendf(nil, `"%s %s"`, id, base64.StdEncoding.EncodeToString(filler)[:padding])}
	}
	return api.Draft{Topic: topic, Key: key, Value: append([]byte(id+" "), filler...)}
}

// entry is a record as a history holds it.
type entry struct {
	Position api.Position `json:"position"`
	Key      string       `json:"key,omitzero"`
	ID       string       `json:"id"`
}

// entryOf reads what draft made. A damaged value gets an ID that nobody wrote.
func entryOf(rec api.Record) entry {
	text := string(rec.Value)
	if rec.JSON {
		text = strings.Trim(text, `"`)
	}
	id, padding, _ := strings.Cut(text, " ")
	if want := draft("", "", id, len(padding)); rec.JSON != want.JSON || !bytes.Equal(rec.Value, want.Value) {
		id += " (damaged)"
	}
	return entry{Position: rec.Position, Key: rec.Key, ID: id}
}

func entriesOf(records []api.Record) []entry {
	list := make([]entry, len(records))
	for i, rec := range records {
		list[i] = entryOf(rec)
	}
	return list
}

// collect drains a sequence of the Go client.
func collect[T any](seq func(func(T, error) bool)) (list []T, _ error) {
	if err := forEach(seq, func(item T) { list = append(list, item) }); err != nil {
		return nil, err
	}
	return list, nil
}

// forEach is collect for a sequence that is too long to keep.
func forEach[T any](seq func(func(T, error) bool), use func(T)) error {
	for item, err := range seq {
		if err != nil {
			return err
		}
		use(item)
	}
	return nil
}

// readFinal records all that a topic holds.
func (r *run) readFinal(ctx context.Context, kind, topic string) error {
	var list []entry
	return r.process("final").record(kind, "", &list, func() (err error) {
		list, err = r.readTopic(ctx, topic)
		return err
	})
}

// readStable calls use with all of a topic's records. It fails if a delayed write has
// been appended by the time that use returns.
func (r *run) readStable(ctx context.Context, topic string, use func([]entry) error) error {
	before, err := r.direct.Topic(ctx, topic)
	if err != nil {
		return err
	}
	list, err := r.readTopic(ctx, topic)
	if err != nil {
		return err
	}
	if err := use(list); err != nil {
		return err
	}
	after, err := r.direct.Topic(ctx, topic)
	if err == nil && after.HighWaterMark != before.HighWaterMark {
		return fmt.Errorf("topic %s is still being written", topic)
	}
	return err
}

func (p *process) compact(ctx context.Context, kind, topic string) {
	_ = p.recordAtAnyNode(kind, nil, func(node nodeClient) error {
		_, err := wire.CompactTopic.Call(ctx, node, &wire.TopicRequest{Topic: topic})
		return err
	})
}

func (r *run) declare(ctx context.Context, settings api.TopicSettings, topics ...string) error {
	var errs []error
	for _, topic := range topics {
		_, err := r.direct.DeclareTopic(ctx, topic, settings)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// checkWrites compares some writes with the records found at the end: each acknowledged
// write must be there once, no failed one may be, and nothing else. It returns the
// records by ID.
func checkWrites(c *checker, writes []typed[entry], final op, found []entry) map[string]entry {
	byID := make(map[string]entry, len(found))
	for _, e := range found {
		if first, twice := byID[e.ID]; twice {
			c.report("duplicate", final, "%s is at %d and at %d", e.ID, first.Position, e.Position)
		}
		byID[e.ID] = e
	}
	written := map[string]bool{}
	for _, w := range writes {
		written[w.v.ID] = true
		switch e, there := byID[w.v.ID]; {
		case w.Outcome == ok && !there:
			c.report("lost", w.op, "%s was acknowledged, and is gone", w.v.ID)
		case w.Outcome == failed && there:
			c.report("failed-write-appeared", w.op, "%s is at %d, though its answer was %q", w.v.ID, e.Position, w.Error)
		}
	}
	for _, e := range found {
		if !written[e.ID] {
			c.report("never-written", final, "nobody wrote %q, which is at %d", e.ID, e.Position)
		}
	}
	return byID
}

// brief returns the start of a value's JSON.
func brief(value any) string {
	text, _ := json.Marshal(value)
	return fmt.Sprintf("%.300s", text)
}
