package fsm_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/consumers/queue"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/reads"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/log"
)

// replica is a state machine on a real store, in memory.
type replica struct {
	t          testing.TB
	fs         vfs.FS
	dir        string
	tailWeight int
	db         *store.DB
	m          *fsm.Machine
}

func newReplica(t testing.TB, tailWeight int) *replica {
	r := &replica{t: t, fs: vfs.NewMem(), dir: "store", tailWeight: tailWeight}
	r.open()
	t.Cleanup(func() { r.m.Close() })
	return r
}

func (r *replica) load() {
	var err error
	r.db, err = store.Open(r.dir, store.Options{FS: r.fs})
	testkit.Check(r.t, err)
	defer r.db.Release()
	testkit.Check(r.t, r.m.Load(r.db))
}

func (r *replica) open() {
	r.m = &fsm.Machine{TailWeight: r.tailWeight}
	r.load()
}

// crash loses everything that was not flushed.
func (r *replica) crash() {
	r.m.Close()
	r.open()
}

func (r *replica) restart() {
	testkit.Check(r.t, r.db.Flush())
	r.crash()
}

// install switches the running machine to a copy of its store.
func (r *replica) install() {
	testkit.Check(r.t, r.db.Flush())
	r.dir += "+"
	testkit.Check(r.t, r.db.Checkpoint(r.dir))
	r.load()
}

func (r *replica) read(fn func(*fsm.View)) {
	r.t.Helper()
	testkit.Check(r.t, r.m.ReadCold(&log.ColdRead{Cached: archived}, func(v *fsm.View) error {
		fn(v)
		return nil
	}))
}

func (r *replica) index() (index int) {
	r.read(func(v *fsm.View) { index = int(v.Index) })
	return index
}

func (r *replica) hash() (hash string) {
	r.read(func(v *fsm.View) {
		var err error
		hash, err = v.Hash(r.t.Context())
		testkit.Check(r.t, err)
	})
	return hash
}

func (r *replica) apply(entries ...store.Entry) [][][]byte {
	r.t.Helper()
	results, err := r.m.Apply(entries, store.Applied{Index: uint64(r.index() + len(entries))})
	testkit.Check(r.t, err)
	return results
}

// leader applies commands as they come, and keeps the log that it wrote.
type leader struct {
	*replica
	now     time.Time
	entries []store.Entry
	results [][][]byte
}

var epoch = time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC)

func newLeader(t testing.TB, tailWeight int) *leader {
	l := newFormat1Leader(t, tailWeight)
	mustRun(l, fsm.Upgrade, fsm.Features)
	return l
}

// newFormat1Leader returns a leader that has yet to run fsm.Upgrade.
func newFormat1Leader(t testing.TB, tailWeight int) *leader {
	return &leader{replica: newReplica(t, tailWeight), now: epoch}
}

func (l *leader) entry(elapsed time.Duration, commands ...[]byte) [][]byte {
	l.t.Helper()
	e := store.Entry{Cluster: "first", Time: l.now.UnixMilli(), Elapsed: elapsed, Commands: commands}
	results := l.apply(e)[0]
	l.entries, l.results = append(l.entries, e), append(l.results, results)
	return results
}

func encode[In, Out any](t testing.TB, c fsm.Command[In, Out], in *In, id command.RequestID) []byte {
	t.Helper()
	data, err := c.Encode(in, id)
	testkit.Check(t, err)
	return data
}

func run[In, Out any](l *leader, c fsm.Command[In, Out], in In) (*Out, error) {
	l.t.Helper()
	return c.Decode(l.entry(0, encode(l.t, c, &in, command.RequestID{}))[0])
}

func mustRun[In, Out any](l *leader, c fsm.Command[In, Out], in In) *Out {
	l.t.Helper()
	out, err := run(l, c, in)
	testkit.Check(l.t, err)
	return out
}

// pass lets time go by on both clocks, with the ticks that a leader would send.
func (l *leader) pass(d time.Duration) {
	l.setDeadlines()
	for ; d > 0; d -= fsm.MaxElapsed {
		step := min(d, fsm.MaxElapsed)
		l.now = l.now.Add(step)
		l.entry(step, encode(l.t, fsm.Tick, &command.None{}, command.RequestID{}))
	}
}

// setDeadlines does what a leader does for silent instances, at the start of their silence.
func (l *leader) setDeadlines() {
	var req command.SetDeadlines
	testkit.Check(l.t, l.m.Read(func(v *fsm.View) error {
		for c, in := range v.Consumers.Members() {
			if in.Expires == 0 {
				req.Deadlines = append(req.Deadlines, command.Deadline{Member: c.MemberOf(in), Count: in.Renewals, Left: in.TTL})
			}
			if in.PollBy == 0 {
				req.Deadlines = append(req.Deadlines, command.Deadline{Member: c.MemberOf(in), Progress: true, Count: in.Progress, Left: c.Settings.MaxPollInterval})
			}
		}
		return nil
	}))
	if req.Deadlines != nil {
		mustRun(l, fsm.SetDeadlines, req)
	}
}

// jump lets time pass on an idle cluster. The elapsed clock advances by at most
// fsm.MaxElapsed.
func (l *leader) jump(d time.Duration) {
	l.now = l.now.Add(d)
	l.entry(d, encode(l.t, fsm.Tick, &command.None{}, command.RequestID{}))
}

func batchOf(t testing.TB, commits ...api.Commit) *command.Commit {
	t.Helper()
	req := new(command.Commit)
	for i := range commits {
		req.Add(&commits[i])
	}
	testkit.Check(t, req.Check())
	if req.HasKeys() {
		req.Extras.KeyOwner = new("app")
	}
	return req
}

func (l *leader) commit(c api.Commit) (api.Committed, *api.Error) {
	l.t.Helper()
	req := batchOf(l.t, c)
	l.read(func(v *fsm.View) {
		if v.Uses(2) {
			req.Extras.Precheck = v.Precheck(req.Batch, nil, true)
		}
	})
	o := mustRun(l, fsm.Commit, *req).Outcomes[0]
	return o.Committed, o.Error
}

func (l *leader) consumer(key api.ConsumerKey, fn func(*fsm.View, *consumers.Consumer)) {
	l.t.Helper()
	l.read(func(v *fsm.View) {
		c, err := v.Consumers.Find(key)
		if err != nil {
			l.t.Fatal(err)
		}
		fn(v, c)
	})
}

func (l *leader) report(key api.ConsumerKey) (r api.Report) {
	l.consumer(key, func(v *fsm.View, c *consumers.Consumer) {
		r = c.Report(v.Env, func(err error) { l.t.Fatal(err) })
		v.Consumers.DescribeVersions(v.Env, c, &r)
	})
	return r
}

// countedReset takes the steps that a node takes for a reset.
func (l *leader) countedReset(req command.Reset) error {
	held, err := run(l, fsm.HoldForReset, command.HoldForReset{Reset: req})
	if err != nil {
		return err
	}
	var preview *consumers.Preview
	l.consumer(req.ConsumerKey, func(v *fsm.View, c *consumers.Consumer) {
		preview, err = c.PreviewReset(l.t.Context(), v.Env, &req)
	})
	testkit.Check(l.t, err)
	if preview.Repeated < 0 || preview.PassedOver < preview.DroppedJobs {
		l.t.Fatalf("a reset of %s has the effect %+v", req.ConsumerKey, preview.ResetEffect)
	}
	_, err = run(l, fsm.CountedReset, command.CountedReset{Reset: req, Hold: held.Hold, Bounds: preview.Bounds, PassedOver: preview.PassedOver})
	return err
}

// poll is a poll that does not wait.
func (l *leader) poll(req command.Poll) (reply reads.PollReply, err error) {
	l.t.Helper()
	polled, err := run(l, fsm.Poll, req)
	if err != nil {
		return reply, err
	}
	for renewals := 0; ; renewals++ {
		var page *consumers.Page
		l.read(func(v *fsm.View) {
			c, _ := v.Consumers.Resolve(req.ConsumerKey, consumers.ByVersion(req.Version))
			if page = (&consumers.Page{PollReply: reads.PollReply{Assignment: c.Assignment(v.Env, nil)}}); polled.Poll != 0 {
				page = c.Page(v.Env, c.InstanceNamed(req.Instance), &req)
			}
		})
		if !page.NeedsRenewal {
			return page.PollReply, nil
		}
		if renewals == 2 {
			l.t.Fatalf("the poll of %s keeps asking to be renewed", req.Instance)
		}
		req.Renews = polled.Poll
		mustRun(l, fsm.Poll, req)
	}
}

func (l *leader) receive(req command.Receive) (deliveries []reads.Delivery, err error) {
	taken, err := run(l, fsm.Receive, req)
	if err != nil {
		return nil, err
	}
	l.consumer(req.ConsumerKey, func(v *fsm.View, c *consumers.Consumer) {
		if deliveries = queue.Fetch(v.Env, c, taken.Deliveries); len(deliveries) != len(taken.Deliveries) {
			l.t.Fatalf("only %d of deliveries %v have records", len(deliveries), taken.Deliveries)
		}
	})
	return deliveries, nil
}

// page reads the named topics, or all.
func (r *replica) page(names []string, sel reads.Selection) (res *log.Result, err *api.Error) {
	if err := log.CheckSelection(&sel); err != nil {
		return nil, err
	}
	r.readUncached(func(v *fsm.View) {
		q := log.Query{Selection: &sel, Timeline: v.Timeline}
		for _, name := range names {
			var t *log.Topic
			if t, err = v.Find(name); err != nil {
				return
			}
			q.Topics = append(q.Topics, t)
		}
		res, err = v.Read(q)
	})
	return res, err
}

// compact takes one step, and reports whether there is more to do.
func (l *leader) compact(name string, force bool, scale int) bool {
	l.fillCopies()
	req := command.Compact{Scale: scale}
	l.read(func(v *fsm.View) {
		if req.Topic = uint64(v.Named(name).ID); force {
			req.Force = v.Head
		}
	})
	return mustRun(l, fsm.Compact, req).More
}

func describeError(err error) string {
	if e, ok := errors.AsType[*api.Error](err); ok {
		return e.Error()
	}
	return fmt.Sprintf("not a refusal: %v", err)
}
