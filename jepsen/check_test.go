package main

import (
	"encoding/json"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd/api"
)

// line is an operation of a made-up history. Each ends before the next begins.
type line struct {
	kind    string
	value   any
	err     error
	process string
}

func did(kind string, value any) line { return line{kind: kind, value: value} }

func got(err error, kind string, value any) line { return line{kind: kind, value: value, err: err} }

// record writes lines as a run would, and reads them back.
func record(t *testing.T, dir string, lines []line) history {
	t.Helper()
	path := filepath.Join(dir, historyFile)
	r, err := newRecorder(path)
	if err != nil {
		t.Fatal(err)
	}
	for i, l := range lines {
		at := time.Duration(i) * time.Second
		r.add(op{Kind: l.kind, Process: l.process, Call: at, Return: at + time.Millisecond}, l.value, l.err)
	}
	if err := r.close(); err != nil {
		t.Fatal(err)
	}
	h, err := loadHistory(path)
	if err != nil {
		t.Fatal(err)
	}
	return h
}

// judged is a history, and the names of exactly the anomalies that it has.
type judged struct {
	name, want string
	lines      []line
}

func expect(t *testing.T, check func(*checker), cases []judged) {
	t.Helper()
	for _, tc := range cases {
		t.Run(tc.name, func(t *testing.T) {
			c := &checker{history: record(t, t.TempDir(), tc.lines)}
			check(c)
			names := map[string]bool{}
			for _, a := range c.anomalies {
				names[a.Name] = true
			}
			if found := strings.Join(slices.Sorted(maps.Keys(names)), " "); found != tc.want {
				t.Errorf("found %q, want %q: %v", found, tc.want, c.anomalies)
			}
		})
	}
}

// log returns records at positions 1, 2 and so on.
func log(ids ...string) (list []entry) {
	for i, id := range ids {
		list = append(list, entry{Position: api.Position(i + 1), ID: id})
	}
	return list
}

func TestTheLogCheckerRejectsEachBrokenPromise(t *testing.T) {
	commit := func(err error, id string, count int, first api.Position) line {
		return got(err, "log.commit", logCommit{ID: id, Count: count, First: first})
	}
	final := func(ids ...string) line { return did("log.final", logPage{Next: 9, Records: log(ids...)}) }
	read := func(page logPage) line { return did("log.read", page) }
	a, b, both := commit(nil, "a", 1, 1), commit(nil, "b", 1, 2), final("a/0", "b/0")
	expect(t, checkLog, []judged{
		{"sound", "", []line{
			a, commit(api.ErrOutcomeUnknown, "b", 1, 0), commit(api.ErrOutcomeUnknown, "c", 1, 0), commit(api.ErrUnavailable, "d", 1, 0),
			read(logPage{Next: 1, Records: log("a/0"), Fresh: true, Head: 1}), read(logPage{}), both,
		}},
		{"no final read", "no-final-read", []line{a}},
		{"an acknowledged record is gone", "lost", []line{a, b, final("a/0")}},
		{"one node lacks a record", "wrong-page", []line{a, b, final("a/0"), both}},
		{"a failed commit appears", "failed-write-appeared", []line{commit(api.ErrUnavailable, "a", 1, 0), final("a/0")}},
		{"an unknown commit appears twice", "duplicate", []line{commit(api.ErrOutcomeUnknown, "a", 1, 0), final("a/0", "a/0")}},
		{"a record from nowhere", "never-written", []line{a, final("a/0", "z")}},
		{"half a commit", "torn-commit", []line{commit(api.ErrOutcomeUnknown, "a", 2, 0), final("a/0")}},
		{"one position for two records", "moved", []line{a, commit(nil, "b", 1, 1), both}},
		{"a later commit comes first", "real-time-order", []line{b, a, both}},
		{"a record appears below a next", "real-time-order wrong-page", []line{read(logPage{Next: 1}), a, final("a/0")}},
		{"a reader skips", "wrong-page", []line{a, b, read(logPage{Next: 2, Records: log("a/0", "b/0")[1:]}), both}},
		{"a reader repeats", "wrong-page", []line{a, b, read(logPage{After: 1, Next: 2, Records: log("a/0", "b/0")}), both}},
		{"a reader goes back", "went-back", []line{a, b, read(logPage{After: 2, Next: 1}), both}},
		{"a strong read is behind", "stale-read", []line{a, b, read(logPage{Fresh: true, Head: 1}), both}},
		{"a strong read lacks a position", "stale-read", []line{a, b, got(api.ErrPositionAhead, "log.read", logPage{Fresh: true}), both}},
		{"time falls", "time-went-back", []line{a, b, read(logPage{TimeFellAt: 2}), both}},
		{"time jumps", "time-ran-ahead", []line{a, b, read(logPage{TimeAheadAt: 2}), both}},
		{"a backup cannot be restored", "bad-backup", []line{a, b, got(io.EOF, "log.restore", logPage{}), both}},
	})
}

func TestTheRegisterCheckerRejectsWhatIsNotLinearizable(t *testing.T) {
	write := func(err error, expect, id string) line {
		return got(err, "register.write", registerOp{Key: "r", Expect: expect, ID: id})
	}
	read := func(id string) line { return did("register.read", registerOp{Key: "r", ID: id}) }
	final := func(ids ...string) line { return did("register.final", log(ids...)) }
	a := write(nil, "", "a")
	expect(t, checkRegister, []judged{
		{"sound", "", []line{read(""), a, write(api.ErrConflict, "", "x"), write(api.ErrOutcomeUnknown, "a", "b"), read("a"), read("b"), final("a", "b")}},
		{"a stale read", "not-linearizable", []line{a, read(""), final("a")}},
		{"a lost update", "not-linearizable", []line{a, write(nil, "", "b"), final("a", "b")}},
		{"a conflict without cause", "not-linearizable", []line{a, write(api.ErrConflict, "a", "b"), final("a")}},
		{"a read of what never committed", "not-linearizable", []line{write(api.ErrOutcomeUnknown, "", "a"), read("a"), final()}},
	})
}

func TestTheLeaseCheckerRejectsWhatIsNotLinearizable(t *testing.T) {
	poll := func(who string, epoch api.Epoch, from api.Position) line {
		return line{kind: "lease.poll", value: leaseOp{Epoch: epoch, From: from}, process: who}
	}
	commit := func(err error, id string, epoch api.Epoch, from api.Position) line {
		return got(err, "lease.commit", leaseOp{ID: id, Epoch: epoch, From: from, To: from + 1})
	}
	final := func(ids ...string) line { return did("lease.final", log(ids...)) }
	first, byFirst := poll("x", 1, 0), commit(nil, "a", 1, 0)
	expect(t, checkLease, []judged{
		{"sound", "", []line{
			first, byFirst, commit(api.ErrCheckpointMoved, "b", 1, 0), poll("y", 2, 1), commit(api.ErrFenced, "c", 1, 1),
			commit(api.ErrOutcomeUnknown, "d", 2, 1), did("lease.report", leaseOp{From: 2}),
			got(api.ErrOutcomeUnknown, "lease.reset", leaseOp{To: 7}), poll("y", 3, 7), final("a", "d"),
		}},
		{"a former owner commits", "not-linearizable", []line{first, poll("y", 2, 0), byFirst, final("a")}},
		{"a fenced lease comes back", "not-linearizable", []line{first, commit(api.ErrFenced, "b", 1, 0), byFirst, final("a")}},
		{"a released lease commits", "not-linearizable", []line{first, did("lease.release", leaseOp{Epoch: 1}), byFirst, final("a")}},
		{"a reset fences nothing", "not-linearizable", []line{first, did("lease.reset", leaseOp{}), byFirst, final("a")}},
		{"a checkpoint falls back", "not-linearizable", []line{first, byFirst, did("lease.report", leaseOp{}), final("a")}},
		{"a page commits twice", "not-linearizable", []line{first, byFirst, commit(nil, "b", 1, 0), final("a", "b")}},
		{"one epoch has two owners", "two-owners", []line{first, poll("y", 1, 0), final()}},
	})
}

func TestTheBankCheckerRejectsWrongSums(t *testing.T) {
	type money = map[string]int
	move := func(amount int) line {
		return did("bank.transfer", bankTransfer{ID: "t", From: "a0", To: "a1", Amount: amount})
	}
	final := func(balances money) line { return did("bank.final", bankFinal{balances, log("t")}) }
	after := money{"a0": 90, "a1": 10}
	expect(t, checkBank, []judged{
		{"sound", "", []line{move(10), did("bank.audit", after), final(after)}},
		{"half a transfer is seen", "wrong-total", []line{move(10), did("bank.audit", money{"a0": 90}), final(after)}},
		{"a transfer is applied twice", "wrong-balances", []line{move(10), final(money{"a0": 80, "a1": 20})}},
		{"an overdraft", "overdrawn", []line{move(110), final(money{"a0": -10, "a1": 110})}},
	})
}

func TestTheProjectionCheckerRejectsAnythingButAFold(t *testing.T) {
	events := []entry{{1, "k", "a"}, {2, "k", "b"}}
	rows := func(p projection, applied ...api.Position) map[string]fold {
		rows := map[string]fold{}
		for _, position := range applied {
			rows["k"], rows[wholeKey] = p.next("k", rows["k"], position), p.next(wholeKey, rows[wholeKey], position)
		}
		return rows
	}
	table := projections[0]
	read := func(waited api.Position, applied ...api.Position) line {
		return did("projection.read", projectionRead{Name: table.name, Applied: waited, Rows: rows(table, applied...)})
	}
	ending := func(echoes []entry, applied []api.Position, before ...line) []line {
		final := projectionFinal{Events: events, Echoes: map[string][]entry{}}
		for _, name := range echoConsumers {
			final.Echoes[name] = echoes
		}
		for _, p := range projections {
			final.Reads = append(final.Reads, projectionRead{Name: p.name, Rows: rows(p, applied...)})
		}
		return append(before, did("projection.append", events[0]), did("projection.append", events[1]), did("projection.final", final))
	}
	all := []api.Position{1, 2}
	expect(t, checkProjection, []judged{
		{"sound", "", ending(events, all, read(1, 1))},
		{"a record is skipped", "wrong-projection", ending(events, []api.Position{2})},
		{"a record is applied twice", "wrong-projection", ending(events, []api.Position{1, 1, 2})},
		{"records are applied out of order", "wrong-projection", ending(events, []api.Position{2, 1})},
		{"a row was wrong for a while", "wrong-projection", ending(events, all, read(0, 2))},
		{"a wait returns early", "stale-projection", ending(events, all, read(2, 1))},
		{"a replay emits again", "duplicate", ending(log("a", "b", "a"), all)},
		{"a record is not emitted", "lost", ending(log("a"), all)},
	})
}

func TestTheResetCheckerAllowsOneJumpForEachReset(t *testing.T) {
	type positions = []api.Position
	events, name := []entry{{1, "k", "a"}, {3, "k", "b"}, {5, "k", "c"}}, trailProjections[0].name
	move := func(err error, to api.Position) line { return got(err, "reset.move", resetOp{Name: name, To: to}) }
	caughtUp := func(after int) line {
		return did("reset.caught-up", resetOp{Name: name, To: 2, Head: 5, Before: map[string]int{"k": 3}, After: map[string]int{"k": after}})
	}
	ending := func(trail positions, lines ...line) []line {
		for _, e := range events {
			lines = append(lines, did("reset.append", e))
		}
		return append(lines, did("reset.final", resetFinal{events, map[string]trails{name: {"k": trail}, trailProjections[1].name: {"k": {1, 3, 5}}}}))
	}
	expect(t, checkResets, []judged{
		{"sound", "", ending(positions{1, 3, 5, 3, 5}, move(nil, 2), caughtUp(5))},
		{"a reset skips forward", "", ending(positions{1, 5}, move(api.ErrOutcomeUnknown, 4))},
		{"a reset skips the rest", "", ending(positions{1}, move(nil, 5))},
		{"a refused reset takes effect", "wrong-trail", ending(positions{1, 3, 3, 5}, move(api.ErrUnavailable, 2))},
		{"a reset takes effect twice", "wrong-trail", ending(positions{1, 3, 3, 5, 3, 5}, move(nil, 2))},
		{"a reset lands elsewhere", "wrong-trail", ending(positions{1, 3, 1, 3, 5}, move(nil, 2))},
		{"a record is skipped", "wrong-trail", ending(positions{1, 5})},
		{"the end is missing", "wrong-trail", ending(positions{1, 3})},
		{"a reset does nothing", "reset-ignored", ending(positions{1, 3, 5}, move(nil, 2), caughtUp(3))},
	})
}

func TestTheQueueCheckerAccountsForEveryJob(t *testing.T) {
	a, b := delivery{entry: entry{Position: 1, ID: "a"}}, delivery{entry: entry{Position: 2, ID: "b"}}
	receive, ack := did("q.receive", []delivery{a, b}), did("q.ack", a)
	ending := func(done []entry, between ...line) []line {
		return slices.Concat([]line{did("q.append", a), did("q.append", b), receive}, between, []line{did("q.final", done)})
	}
	expect(t, queue{"q", true}.check, []judged{
		{"sound", "", ending(log("a", "b"), receive, ack)},
		{"a job is never done", "lost", ending(log("a"))},
		{"a job is done twice", "acknowledged-twice duplicate", ending(log("a", "a", "b"), ack, ack)},
		{"a job comes back", "came-back", ending(log("a", "b"), ack, receive)},
		{"a key's jobs change places", "disorder", ending(log("b", "a"))},
	})
}

func TestTheCompactionCheckerRejectsLostAndRisenKeys(t *testing.T) {
	type state = map[string]string
	put, remove := did("compaction.write", stateWrite{"k", "a"}), did("compaction.write", stateWrite{Key: "k"})
	final := func(held, mirrored state) line { return did("compaction.final", compactionFinal{held, mirrored}) }
	there := state{"k": "a"}
	expect(t, checkCompaction, []judged{
		{"sound", "", []line{put, remove, final(nil, nil)}},
		{"a deletion in doubt", "", []line{put, got(api.ErrOutcomeUnknown, remove.kind, remove.value), final(there, there)}},
		{"the latest state is gone", "wrong-state", []line{put, final(nil, nil)}},
		{"a deleted key is back", "wrong-state", []line{put, remove, final(there, there)}},
		{"the consumer missed a tombstone", "wrong-mirror", []line{put, remove, final(nil, there)}},
	})
}

func TestTheRetentionCheckerRejectsSilentAndFalseGaps(t *testing.T) {
	held := log("a", "b")
	ending := func(kept []entry, read line) []line {
		return []line{did("retention.append", held[0]), did("retention.append", held[1]), read, did("retention.final", kept)}
	}
	whole := did("retention.read", logPage{Next: 2, Records: held})
	expect(t, checkRetention, []judged{
		{"sound", "", ending(held, whole)},
		{"a silent gap", "wrong-page", ending(held, did("retention.read", logPage{Next: 2, Records: held[1:]}))},
		{"a gap that is none", "false-gap", ending(held, got(api.ErrHistoryMissing, "retention.read", logPage{After: 1}))},
		{"too much is removed", "lost", ending(held[1:], whole)},
		{"nothing is removed", "never-removed", append(
			slices.Repeat([]line{got(api.ErrOutcomeUnknown, "retention.append", held[0])}, 10),
			did("retention.final", slices.Repeat(held[:1], 10)),
		)},
	})
}

func TestTheClusterMustRecoverAndAgree(t *testing.T) {
	differ := sameHashes(api.Verification{Members: []api.MemberHash{{Hash: "1"}, {Hash: "2"}}})
	agree := sameHashes(api.Verification{Members: []api.MemberHash{{Hash: "1"}, {Hash: "1"}}})
	expect(t, checkCluster, []judged{
		{"sound", "", []line{got(agree, verifyKind, nil)}},
		{"the hashes differ", "replicas-differ", []line{got(differ, verifyKind, nil)}},
		{"the hashes were never compared", "no-final-read", []line{did(recoverKind, nil)}},
		{"no recovery", "no-recovery", []line{got(io.EOF, recoverKind, nil)}},
		{"a consumer is stuck", "never-settled", []line{got(io.EOF, settleKind, nil)}},
		{"a request is refused as invalid", "invalid", []line{got(api.ErrInvalid, "log.read", nil), did(verifyKind, nil)}},
		{"a process dies", "crash", []line{got(io.EOF, exitKind, nil)}},
	})
}

func TestARunThatProvesTooLittleFailsAlsoOffline(t *testing.T) {
	dir := t.TempDir()
	record(t, dir, []line{
		did(faultPrefix+"pause", "<script>"), got(errMissed, faultPrefix+"kill", nil),
		did(recoverKind, nil), did("register.final", log()), did(verifyKind, nil),
	})
	if err := writeJSON(filepath.Join(dir, planFile), plan{Workloads: []string{"register"}, Faults: []string{"kill", "pause"}}); err != nil {
		t.Fatal(err)
	}
	if err := dispatch(t.Context(), []string{"check", dir}, io.Discard); err == nil {
		t.Error("it passed")
	}
	var v verdict
	if text, err := os.ReadFile(filepath.Join(dir, verdictFile)); err != nil || json.Unmarshal(text, &v) != nil {
		t.Fatalf("the verdict is %q: %v", text, err)
	}
	want := []string{"register.read succeeded 0 times, and 50 are needed", "register.write succeeded 0 times, and 20 are needed", "the fault kill never fired"}
	if !slices.Equal(v.problems(), want) {
		t.Errorf("the problems are %q, want %q", v.problems(), want)
	}
	if page, err := os.ReadFile(filepath.Join(dir, timelineFile)); err != nil || !strings.Contains(string(page), want[2]) || strings.Contains(string(page), "<script>") {
		t.Errorf("the timeline is %s: %v", page, err)
	}
}
