package fsm_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/log"
)

// costlyCommit returns a commit whose conditions scan the given number of records. It stores
// 100 with their key, alternating with 100 of their type, so that neither index helps.
func costlyCommit(l *leader, records log.Budget) api.Commit {
	mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "t"})
	var c api.Commit
	for range 100 {
		c.Records = append(c.Records, api.Draft{Topic: "t", Key: "k", Type: "a"}, api.Draft{Topic: "t", Key: "other", Type: "b"})
	}
	_, _ = l.commit(c)
	c = one("j")
	for range records / 100 {
		c.Conditions = append(c.Conditions, api.Condition{Topic: "t", Key: "k", Types: []string{"b"}})
	}
	return c
}

func (l *leader) prechecked(thorough bool, commits ...api.Commit) command.Commit {
	req := batchOf(l.t, commits...)
	l.read(func(v *fsm.View) { req.Extras.Precheck = v.Precheck(req.Batch, nil, thorough) })
	return *req
}

func codes(outcomes []encoded.Outcome) (codes []api.Code) {
	for _, o := range outcomes {
		if codes = append(codes, ""); o.Error != nil {
			codes[len(codes)-1] = o.Error.Code
		}
	}
	return codes
}

func TestAConditionThatNeedsTooMuchWorkIsTooLarge(t *testing.T) {
	for _, l := range []*leader{newFormat1Leader(t, 0), newLeader(t, 0)} {
		c := costlyCommit(l, log.NewBudget())
		if _, err := l.commit(c); err == nil || err.Code != api.ErrTooLarge {
			t.Fatalf("over the budget: %v", err)
		}
		c.Conditions = c.Conditions[1:]
		if _, err := l.commit(c); err != nil {
			t.Fatalf("within the budget: %v", err)
		}
	}
}

func TestInFormat1ABatchHasTheWorkOfTwoCommits(t *testing.T) {
	l := newFormat1Leader(t, 0)
	c := costlyCommit(l, log.NewBudget()-100)
	got := codes(mustRun(l, fsm.Commit, *batchOf(t, c, c, c, c, one("plain"))).Outcomes)
	if want := []api.Code{"", "", "", api.ErrOverloaded, ""}; !reflect.DeepEqual(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestAnEntrySearchesNoHistory(t *testing.T) {
	l := newLeader(t, 0)
	c := costlyCommit(l, log.NewBudget()-100)
	plain := one("plain")
	plain.Conditions = []api.Condition{{Topic: "t", Key: "new"}}

	got := codes(mustRun(l, fsm.Commit, l.prechecked(false, c, plain, c)).Outcomes)
	if want := []api.Code{api.ErrOverloaded, "", api.ErrOverloaded}; !reflect.DeepEqual(got, want) {
		t.Fatalf("in a shared request: got %q, want %q", got, want)
	}

	// Many that were prechecked fit in one entry, beside one that was not.
	id := command.RequestID{Deadline: l.now.Add(time.Minute)}
	commands := [][]byte{encode(t, fsm.Commit, batchOf(t, c), id)}
	req := l.prechecked(true, c)
	for range 20 {
		commands = append(commands, encode(t, fsm.Commit, &req, command.RequestID{}))
	}
	for i, result := range l.entry(0, commands...) {
		out, err := fsm.Commit.Decode(result)
		if i == 0 && api.CodeOf(err) != api.ErrOverloaded || i > 0 && (err != nil || out.Outcomes[0].Error != nil) {
			t.Fatalf("command %d: %+v, %v", i, out, err)
		}
	}
	if out, err := fsm.Commit.Decode(l.entry(0, encode(t, fsm.Commit, &req, id))[0]); err != nil || out.Outcomes[0].Error != nil {
		t.Fatalf("the refused request, with a precheck: %+v, %v", out, err)
	}
}

func TestARareTypeNeedsNoScanOnceFormat1sRecordsAreIndexed(t *testing.T) {
	l := newFormat1Leader(t, 0)
	mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "t"})
	_, _ = l.commit(api.Commit{Records: slices.Repeat([]api.Draft{{Topic: "t", Key: "k", Type: "common"}}, 5000)})
	c := one("j")
	c.Conditions = slices.Repeat([]api.Condition{{Topic: "t", Key: "k", Types: []string{"rare"}}}, 100)
	mustRun(l, fsm.Upgrade, 2)
	if _, err := l.commit(c); err == nil || err.Code != api.ErrTooLarge {
		t.Fatalf("before the index covers them: %v", err)
	}
	for l.compact("t", false, 1) {
		l.restart()
	}
	if _, err := l.commit(c); err != nil {
		t.Fatal(err)
	}
	replay(t, l, 1, nil)
}

func TestConditionsOnAnAbsentTypeReadNoRecords(t *testing.T) {
	l := withTopic(t, api.TopicSettings{})
	_, _ = l.commit(api.Commit{Records: []api.Draft{{Topic: "t", Key: "k", Type: "rare"}, {Topic: "t", Key: "k", Type: "common"}}})
	c := one("j")
	c.Conditions = slices.Repeat([]api.Condition{{Topic: "t", Key: "k", Types: []string{"rare", "never"}, After: 1}}, 3000)
	c.Conditions = append(c.Conditions, api.Condition{Topic: "t", Key: "k", Types: []string{"never", "rare"}})
	want := []command.ConditionMatch{{Condition: 3000, KeyWritten: true, Violation: 1}}
	if got := l.prechecked(false, c).Extras.Precheck.Matches; !slices.Equal(got, want) {
		t.Fatalf("got %d matches, from %+v; want %+v", len(got), got[:min(len(got), 1)], want)
	}
}

func TestAConditionOnAnAbsentTypeSeesItsKeysErasure(t *testing.T) {
	l := withTopic(t, api.TopicSettings{})
	_, _ = l.commit(one("k"))
	mustRun(l, fsm.Erase, command.Erase{Topic: "t", Key: []byte("k"), Work: 1000})
	c := one("j")
	c.Conditions = []api.Condition{{Topic: "t", Key: "k", Types: []string{"rare"}, After: 1}}
	if got := codes(mustRun(l, fsm.Commit, l.prechecked(false, c)).Outcomes); got[0] != api.ErrConflict {
		t.Fatalf("got %q", got)
	}
}

func TestAConflictNamesItsCondition(t *testing.T) {
	l := withTopic(t, api.TopicSettings{})
	_, _ = l.commit(api.Commit{Records: []api.Draft{{Topic: "t", Tags: []string{"b"}}}})
	c := one("k")
	c.Conditions = []api.Condition{{Topic: "t", Tags: []string{"a"}}, {Topic: "t", Tags: []string{"b"}}}
	if _, err := l.commit(c); err == nil || !reflect.DeepEqual(err.Condition, &c.Conditions[1]) {
		t.Fatalf("got %+v", err)
	}
}

func TestAPrecheckOfAnyEarlierStateChangesNoAnswer(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		word := func(prefix string) string { return fmt.Sprint(prefix, random.IntN(3)) }
		l := newLeader(t, 1+random.IntN(20))
		settings := api.TopicSettings{Partitions: 2}
		if seed%2 == 0 {
			settings.Kind = api.ReadModel
		} else {
			settings.Retention.MaxBytes = new(int64(300))
		}
		mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "t", TopicSettings: settings})
		var head api.Position
		change := func() {
			switch random.IntN(20) {
			case 0:
				mustRun(l, fsm.DeleteTopic, command.DeleteTopic{Topic: "t"})
				mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "t", TopicSettings: settings})
			case 1, 2, 3:
				l.compact("t", true, 1)
			case 4:
				_, _ = run(l, fsm.Erase, command.Erase{Topic: "t", Key: []byte(word("k")), Work: 1000})
			default:
				done, _ := l.commit(api.Commit{Records: []api.Draft{{Topic: "t", Key: word("k"), Type: word("t"), Tags: []string{word("a"), word("b")}}}})
				head = done.Last
			}
		}
		for range 30 {
			commits := make([]api.Commit, 3)
			for i := range 6 {
				c := api.Condition{Topic: "t", After: max(head, 8) - api.Position(random.IntN(9))}
				if c.After > head || random.IntN(4) == 0 {
					c.After = 0
				}
				if random.IntN(4) > 0 {
					c.Types = []string{fmt.Sprint("t", random.IntN(6))}
				}
				if n := random.IntN(4); n == 3 {
					c.Key = word("k")
				} else {
					c.Tags = []string{word("a"), word("b")}[:n]
				}
				commits[i/2].Conditions = append(commits[i/2].Conditions, c)
				commits[i/2].Records = []api.Draft{{Topic: "out"}}
			}
			mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "out"})
			req := *batchOf(t, commits...)
			for range 2 {
				l.read(func(v *fsm.View) {
					req.Extras.Precheck = v.Precheck(req.Batch, req.Extras.Precheck, random.IntN(2) == 0)
				})
				for range random.IntN(4) {
					change()
				}
			}
			got, want := mustRun(l, fsm.Commit, req), mustRun(l, fsm.Commit, *batchOf(t, commits...))
			if !reflect.DeepEqual(codes(got.Outcomes), codes(want.Outcomes)) {
				t.Fatalf("seed %d: %+v with precheck %+v: got %q, want %q", seed, commits, req.Extras.Precheck, codes(got.Outcomes), codes(want.Outcomes))
			}
		}
	}
}
