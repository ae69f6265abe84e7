package engine

import (
	"errors"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/wire"
)

func TestNoPositionNamesTwoRecordsAcrossRestores(t *testing.T) {
	n := open(t, api.ConsumerSettings{})
	n.fill(3)
	first := n.backup()
	last := n.fill(1000).Last
	next := func(backup []byte) node {
		n := restored(t, backup)
		got := n.fill(api.MaxCommitRecords)
		if got.First <= last || got.Last >= 1<<53 {
			t.Fatalf("a restore gave out %d to %d, and %d was given out before", got.First, got.Last, last)
		}
		last = got.Last
		return n
	}
	second := next(first).backup()
	next(first)
	next(second)
}

func TestAPositionFromLostHistoryIsRefusedEverywhere(t *testing.T) {
	origin := open(t, api.ConsumerSettings{})
	queue := api.ConsumerKey{Type: api.Queue, Name: "q"}
	do(origin, wire.Declare, wire.DeclareRequest{ConsumerKey: queue, ConsumerSettings: api.ConsumerSettings{Topics: []string{"t"}}})
	kept := origin.fill(3).Last
	backup := origin.backup()
	ofOrigin := origin.fill(2).Last
	ofFirstRestore := restored(t, backup).fill(2).Last
	n := restored(t, backup)
	added := n.fill(5)
	lease := do(n, wire.Poll, polling("a", 0)).Leases[0].Token

	for _, p := range []api.Position{kept + 1, ofOrigin, ofFirstRestore} {
		read := func(s wire.Selection) error { return errorOf(n, wire.Read, wire.ReadRequest{Topic: "t", Selection: s}) }
		_, condition := n.try(api.Commit{Records: []api.Draft{{Topic: "t"}}, Conditions: []api.Condition{{Topic: "t", Key: "k", After: p}}})
		move := func(from, to api.Position) error {
			_, err := n.try(api.Commit{Checkpoints: []api.Lease{{Token: lease, From: from, To: to}}})
			return err
		}
		letters := wire.DeadLettersRequest{ConsumerKey: queue, Positions: []api.Position{kept, p, added.Last}}
		_, _, passOver := propose(t.Context(), n.Engine, fsm.PassOver, &command.PassOver{
			ConsumerKey: groupKey, Records: []command.Unhandled{{Lease: lease, Positions: letters.Positions}},
		}, command.RequestID{})
		for name, err := range map[string]error{
			"a checkpoint's from": move(p, added.Last),
			"a checkpoint's to":   move(0, p),
			"fail":                errorOf(n, wire.Fail, wire.FailRequest{ConsumerKey: groupKey, Lease: lease, Position: p}),
			"pass over":           passOver,
			"past poison":         errorOf(n, wire.ResumePastPoison, wire.PastPoisonRequest{ConsumerKey: groupKey, Position: p}),
			"skipped":             errorOf(n, wire.Skipped, wire.ListRequest{ConsumerKey: groupKey, After: p}),
			"dead letters":        errorOf(n, wire.DeadLetters, wire.ListRequest{ConsumerKey: queue, After: p}),
			"redrive":             errorOf(n, wire.Redrive, letters),
			"purge":               errorOf(n, wire.PurgeDeadLetters, letters),
			"lookup":              errorOf(n, wire.Lookup, wire.LookupRequest{Topic: "t", Keys: []string{"k"}, Until: &p}),
			"a condition":         condition,
			"after":               read(wire.Selection{After: &p}),
			"from":                read(wire.Selection{From: &p}),
			"reverse":             read(wire.Selection{After: &p, Reverse: true}),
			"until":               read(wire.Selection{Until: &p}),
			"min_position":        read(wire.Selection{Freshness: wire.Freshness{MinPosition: p}}),
			"one record":          errorOf(n, wire.GetRecord, wire.RecordRequest{Topic: "t", Position: p}),
			"latest":              errorOf(n, wire.Latest, wire.LatestRequest{Topic: "t", Key: "k", Until: &p}),
			"wait":                errorOf(n, wire.Wait, wire.WaitRequest{ConsumerKey: groupKey, Position: &p}),
			"reset":               errorOf(n, wire.Reset, wire.ResetRequest{ConsumerKey: groupKey, Reset: api.Reset{To: api.After(p)}}),
			"start": errorOf(n, wire.Declare, wire.DeclareRequest{
				ConsumerKey: api.ConsumerKey{Type: api.Group, Name: "new"}, ConsumerSettings: api.ConsumerSettings{Topics: []string{"t"}, Start: api.After(p)},
			}),
		} {
			if !errors.Is(err, api.ErrHistoryDiverged) {
				t.Errorf("%s, at %d: got %v", name, p, err)
			}
		}
	}

	page := do(n, wire.Read, wire.ReadRequest{Topic: "t", Selection: wire.Selection{After: &kept}})
	if page.Records.Len() != 5 || page.Next != added.Last {
		t.Errorf("a read from the backup's end has %d records, through %d", page.Records.Len(), page.Next)
	}
	if lag := *do(n, wire.GetConsumer, groupKey).Topics[0].Lag; lag != 8 {
		t.Errorf("8 records make a lag of %d", lag)
	}
}

func TestAConsumerCanStartFromTheHeadOfARestore(t *testing.T) {
	origin := open(t, api.ConsumerSettings{})
	origin.fill(3)
	n := restored(t, origin.backup())
	do(n, wire.Reset, wire.ResetRequest{ConsumerKey: groupKey, Reset: api.Reset{To: api.From(n.head())}})
	do(n, wire.Resume, groupKey)
	n.append("in one of the partitions")
	page := do(n, wire.Poll, polling("a", 0))
	if _, err := n.try(api.Commit{Checkpoints: page.Leases}); err != nil || page.Records.Len() != 1 {
		t.Fatalf("a page of %d records: %v", page.Records.Len(), err)
	}
}

func TestARestoreMarksOnlyThePausesThatItMade(t *testing.T) {
	origin := open(t, api.ConsumerSettings{})
	held, later := api.ConsumerKey{Type: api.Group, Name: "held"}, api.ConsumerKey{Type: api.Group, Name: "later"}
	for _, key := range []api.ConsumerKey{held, later} {
		do(origin, wire.Declare, wire.DeclareRequest{ConsumerKey: key, ConsumerSettings: api.ConsumerSettings{Topics: []string{"t"}}})
	}
	do(origin, wire.Pause, wire.PauseRequest{ConsumerKey: held})
	n := restored(t, restored(t, origin.backup()).backup())
	do(n, wire.Pause, wire.PauseRequest{ConsumerKey: later})
	for key, want := range map[api.ConsumerKey]bool{groupKey: true, held: false, later: false} {
		if r := do(n, wire.GetConsumer, key); r.State != api.Paused || r.PausedByRestore != want {
			t.Errorf("%s is %s, by the restore: %v", key, r.State, r.PausedByRestore)
		}
	}
	if r := do(n, wire.Resume, groupKey); r.State != api.Running || r.PausedByRestore {
		t.Errorf("resumed, it is %s, by the restore: %v", r.State, r.PausedByRestore)
	}
}

func TestResumingAfterARestoreAlsoUnmarksAnOutgoingVersion(t *testing.T) {
	origin := open(t, api.ConsumerSettings{})
	origin.fill(1)
	key := api.ConsumerKey{Type: api.Projection, Name: "p"}
	for version := 1; version <= 2; version++ {
		do(origin, wire.Declare, wire.DeclareRequest{ConsumerKey: key, ConsumerSettings: api.ConsumerSettings{Topics: []string{"t"}, Tables: []string{"rows"}, Version: version}})
	}
	n := restored(t, origin.backup())
	do(n, wire.Resume, key)
	if r := do(n, wire.Rebuild, wire.RebuildRequest{ConsumerKey: key, Rebuild: api.Rebuild{Version: 1}}); r.State != api.Running || r.PausedByRestore {
		t.Errorf("back at version 1, it is %s, and paused by the restore: %v", r.State, r.PausedByRestore)
	}
}
