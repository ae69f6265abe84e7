package archive_test

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/archive"
	"github.com/logd/logd/internal/archive/bucket"
	"github.com/logd/logd/internal/archive/bucket/buckettest"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/server/engine"
	"github.com/logd/logd/internal/testkit"
)

func wantWhole(t *testing.T, s *api.ArchiveStatus, gaps int64, ranges int) {
	t.Helper()
	if s.Gaps != gaps || len(s.Ranges) != ranges || s.AwaitingBase {
		t.Fatalf("want %d gaps and %d ranges, got %+v", gaps, ranges, s)
	}
}

func (n *node) syncFails(code api.Code, text string) {
	n.t.Helper()
	testkit.Eventually(n.t, "a sync fails with "+text, func() bool {
		_, err := wire.SyncArchive.Call(n.t.Context(), n, &wire.SyncArchiveRequest{Wait: 50 * time.Millisecond})
		testkit.WantCode(n.t, err, code)
		return strings.Contains(err.Error(), text)
	})
}

func TestCommitsAreShippedUnaskedAndThenTheClusterRests(t *testing.T) {
	t.Parallel()
	n := startAlone(t, newSite(t), replica.Config{})
	last := n.append(10)
	testkit.Eventually(t, "the commit is archived", func() bool {
		s := n.status()
		return s.Lag == 0 && s.Ranges[0].Through.Position == last
	})
	n.sync()
	index, puts := do(n, wire.GetHash, wire.Empty{}).Index, n.site.faults.Calls(buckettest.Put)
	for range 3 { // Each ships whatever is pending, as the interval would.
		n.sync()
	}
	if now := do(n, wire.GetHash, wire.Empty{}).Index; now != index || n.site.faults.Calls(buckettest.Put) != puts {
		t.Errorf("it wrote %d entries and %d objects", now-index, n.site.faults.Calls(buckettest.Put)-puts)
	}
	n.checkReplay()
}

func TestALeaderShipsItsLastCommitsAsItCloses(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	n := startAlone(t, s, replica.Config{})
	n.append(10)
	puts := s.faults.Calls(buckettest.Put)
	behind := n.status().Lag > 0
	testkit.Check(t, n.Close())
	if behind && s.faults.Calls(buckettest.Put) == puts {
		t.Error("it began no upload")
	}
}

func TestTheChainSurvivesLeaderChangesAndBucketFaults(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	nodes := startCluster(t, replica.Config{}, s, s, s)
	nodes[0].sync()
	s.faults.Set(buckettest.Random(1, 8))
	for round := range 4 {
		n := nodes[round%3]
		n.lead()
		n.append(100)
		nodes[(round+1)%3].sync()
		n.append(100)
	}
	// The last leader uploads, but never learns of it.
	s.faults.Set(func(op buckettest.Op, _ string) (f buckettest.Fault) {
		if op == buckettest.Put {
			f.Err, f.Late = buckettest.ErrInjected, true
		}
		return f
	})
	nodes[0].append(100)
	_, _ = wire.SyncArchive.Call(t.Context(), nodes[0], &wire.SyncArchiveRequest{Wait: 50 * time.Millisecond})
	testkit.Check(t, nodes[0].Close())
	s.faults.Set(nil)
	nodes[1].lead()
	nodes[1].checkReplay()
	wantWhole(t, nodes[1].sync(), 0, 1)
}

func TestANewLeaderShipsUnaskedWhatTheLastOneCouldNot(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	nodes := startCluster(t, replica.Config{}, s.door(), s.door(), s.door())
	for _, n := range nodes[:2] {
		n.lead()
		n.sync()
		n.site.faults.Set(buckettest.Always(buckettest.Fault{Hang: true}))
		last := n.append(100)
		n.syncFails(api.ErrWaitTimeout, "being uploaded")
		nodes[2].lead()
		testkit.Eventually(t, "the commit is archived", func() bool {
			s := n.status()
			return s.Lag == 0 && s.Ranges[0].Through.Position == last
		})
	}
	wantWhole(t, nodes[2].sync(), 0, 1)
}

func TestASlowFullOrAbsentBucketStopsNoWriteAndLeavesNoGap(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	nodes := startCluster(t, smallLog(1<<30), s, s, s)
	nodes[0].sync()
	for i, fault := range []buckettest.Rule{failPuts, absent, buckettest.Always(buckettest.Fault{Hang: true})} {
		s.faults.Set(fault)
		nodes[i].lead()
		for range 4 {
			nodes[i].append(32 << 10)
		}
		nodes[i].syncFails(api.ErrWaitTimeout, "has not caught up")
		if status := nodes[(i+1)%3].status(); status.Lag == 0 {
			t.Errorf("fault %d: %+v", i, status)
		}
	}
	s.faults.Set(nil)
	nodes[0].lead()
	nodes[0].checkReplay()
	wantWhole(t, nodes[0].sync(), 0, 1)
}

func TestALeaderThatCaughtUpBySnapshotFetchesWhatItLacks(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	nodes := startCluster(t, smallLog(1<<30), s, s, s)
	a := nodes[0]
	a.lead()
	testkit.Check(t, nodes[2].Close())
	for range 8 {
		a.append(32 << 10)
	}
	a.sync()
	testkit.Eventually(t, "the log is dropped", func() bool { return a.logBytes() < 100<<10 })
	s.faults.Set(absent)
	for range 6 {
		a.append(1 << 20)
	}
	c := start(t, s, nodes[2].cfg)
	c.lead()
	c.syncFails(api.ErrWaitTimeout, buckettest.ErrInjected.Error())
	if c.logBytes() > 1<<20 {
		t.Fatal("it caught up from the log")
	}
	s.faults.Set(nil)
	c.checkReplay()
	wantWhole(t, c.sync(), 0, 1)
}

func TestAnErasureIsRecordedBeforeItsEntryIsShipped(t *testing.T) {
	t.Parallel()
	n := startAlone(t, newSite(t), replica.Config{})
	n.site.faults.Set(func(op buckettest.Op, key string) (f buckettest.Fault) {
		if strings.Contains(key, "/erasure/") {
			f = failPuts(op, key)
		}
		return f
	})
	erased := do(n, wire.Erase, wire.EraseRequest{Topic: "t", Key: "k"})
	n.syncFails(api.ErrWaitTimeout, "the record of an erasure")
	if end := n.list().Ranges()[0].End(); end.Position >= erased.Tombstone {
		t.Errorf("%s was shipped", end.Key)
	}
}

func TestABaseKeepsTheResultThatARetryNeeds(t *testing.T) {
	t.Parallel()
	first := start(t, nil, replica.Config{})
	do(first, wire.PutTopic, wire.PutTopicRequest{Topic: "t"})
	do(first, wire.PutTopic, wire.PutTopicRequest{Topic: "gone"})
	do(first, wire.DeleteTopic, wire.DeleteTopicRequest{Topic: "gone"}) // A backup would now drop the results.
	request := wire.Request{Op: wire.Commit.Op, In: commitOf(10), ID: wire.NewRequestID(time.Now().Add(5 * time.Minute))}
	testkit.Must(first.Call(t.Context(), request))
	testkit.Check(t, first.Close())

	n := start(t, newSite(t), first.cfg)
	n.sync()
	testkit.Must(n.Call(t.Context(), request))
	n.checkReplay()
}

// smallLog makes a node drop all but a few KiB of its log, unless the archive needs them.
func smallLog(maxBytes int64) replica.Config {
	return replica.Config{SnapshotBytes: 16 << 10, TrailingBytes: 4 << 10, MaxLogBytes: maxBytes}
}

func (n *node) logBytes() int64 { return testkit.Must(n.Stats(n.t.Context())).LogBytes }

func TestTheLogIsKeptForAnAbsentBucketEvenAgainstAPurge(t *testing.T) {
	t.Parallel()
	n := startAlone(t, newSite(t), smallLog(1<<30))
	n.site.faults.Set(absent)
	for range 20 {
		n.append(32 << 10)
	}
	_, err := wire.Erase.Call(t.Context(), n, &wire.EraseRequest{Topic: "t", Key: "other", Wait: time.Second})
	testkit.WantCode(t, err, api.ErrWaitTimeout)
	n.syncFails(api.ErrWaitTimeout, buckettest.ErrInjected.Error())
	if s := n.status(); s.Lag < time.Second || s.Error == "" {
		t.Errorf("%+v", s)
	}
	n.site.faults.Set(nil)
	wantWhole(t, n.sync(), 0, 1)
	testkit.Eventually(t, "the log is released", func() bool { return n.logBytes() < 100<<10 })
	n.checkReplay()
}

func TestPastTheCapThereIsAReportedGapThatErasuresCross(t *testing.T) {
	t.Parallel()
	n := startAlone(t, newSite(t), smallLog(64<<10))
	n.append(10)
	n.sync()
	n.site.faults.Set(absent)
	do(n, wire.Erase, wire.EraseRequest{Topic: "t", Key: "k"})
	do(n, wire.DeleteTopic, wire.DeleteTopicRequest{Topic: "t"})
	do(n, wire.PutTopic, wire.PutTopicRequest{Topic: "t"})
	for range 20 {
		n.append(32 << 10)
	}
	testkit.Eventually(t, "the log is dropped", func() bool { return n.logBytes() < 100<<10 })
	n.site.faults.Set(nil)
	wantWhole(t, n.sync(), 1, 2)
	n.checkReplay()

	erasures := testkit.Must(archive.ReadErasures(t.Context(), n.site, n.list().Erasures[0]))
	if len(erasures) != 1 || erasures[0].Topic != "t" || erasures[0].Through != 1 || string(erasures[0].Key) != "k" {
		t.Errorf("%+v", erasures)
	}
}

func TestALostObjectIsAReportedGap(t *testing.T) {
	t.Parallel()
	n := startAlone(t, newSite(t), replica.Config{})
	for range 3 {
		n.append(10)
		n.sync()
	}
	logs := n.list().Logs
	testkit.Check(t, n.site.Delete(t.Context(), logs[len(logs)-2].Key))
	wantWhole(t, n.sync(), 1, 2)
	n.checkReplay()
}

func TestALostOldBaseIsAReportedGap(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.keep = time.Second // It takes bases often, but cannot prune them.
	s.faults.Set(hangDeletes)
	n := startAlone(t, s, replica.Config{})
	testkit.Eventually(t, "there is a second base", func() bool {
		n.append(10)
		n.sync()
		return len(n.list().Bases) > 1
	})
	first := n.list().Bases[0]
	testkit.Check(t, n.Close())
	s.keep = 0
	testkit.Check(t, s.Delete(t.Context(), first.Key))
	wantWhole(t, start(t, s, n.cfg).sync(), 1, 1)
}

func TestMembersWithDifferentArchivesSaySo(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, replica.Config{}, newSite(t), newSite(t), nil)
	nodes[0].lead()
	gaps := nodes[0].sync().Gaps
	nodes[2].lead()
	nodes[2].append(10)
	nodes[0].syncFails(api.ErrWrongState, "without --archive")
	if s := nodes[0].status(); s.Lag == 0 || !strings.Contains(s.Error, "without --archive") {
		t.Errorf("%+v", s)
	}
	nodes[1].lead()
	if s := nodes[1].sync(); s.Gaps <= gaps {
		t.Errorf("%+v", s)
	}
	nodes[1].checkReplay()
}

func TestAnotherKeyIsRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	useNewKey := func() {
		s.faults = buckettest.Wrap(buckettest.Location{URL: "file://" + string(s.Dir)}.Open(t, buckettest.KeyFile(t)))
	}
	useNewKey()
	n := startAlone(t, s, replica.Config{})
	before := n.list()
	testkit.Check(t, n.Close())
	useNewKey()
	n = start(t, s, n.cfg)
	n.append(10)
	n.syncFails(api.ErrWaitTimeout, "another key")
	if after := n.list(); after.LastIndex() != before.LastIndex() {
		t.Errorf("it shipped through entry %d", after.LastIndex())
	}
}

func TestArchivingWaitsForFormat2AndSaysSo(t *testing.T) {
	t.Parallel()
	n := start(t, newSite(t), replica.Config{Features: 1})
	do(n, wire.PutTopic, wire.PutTopicRequest{Topic: "t"})
	last := n.append(10)
	n.syncFails(api.ErrWrongState, "feature version 2")
	if s := n.status(); s.Lag == 0 || !strings.Contains(s.Error, "feature version 2") || n.site.faults.Calls(buckettest.Put) != 0 {
		t.Errorf("%+v", s)
	}
	testkit.Check(t, n.Close())
	n.cfg.Features = 0
	n = start(t, n.site, n.cfg)
	if s := n.sync(); s.Ranges[0].From.Position != last {
		t.Errorf("%+v", s)
	}
	n.checkReplay()
}

func TestOtherClustersAndCopiesOnOnePrefixTouchNothingOfEachOthers(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	n := startAlone(t, s, replica.Config{})
	var backup bytes.Buffer
	testkit.Check(t, n.Download(t.Context(), wire.Request{Op: wire.Backup.Op, In: &wire.BackupRequest{}}, &backup))
	testkit.Check(t, n.Close())
	copied, restored := replica.Config{Dir: t.TempDir()}, replica.Config{Dir: t.TempDir()}
	testkit.Check(t, os.CopyFS(copied.Dir, os.DirFS(n.cfg.Dir)))
	testkit.Must(engine.Restore(t.Context(), &backup, restored))
	n = start(t, s, n.cfg)
	n.append(10)
	history := n.sync().History
	objects := func() []bucket.Object { return testkit.Must(bucket.ListAll(t.Context(), s, history+"/", "")) }
	before := objects()

	for _, cfg := range []replica.Config{copied, restored, {}} {
		other := startAlone(t, s, cfg)
		other.append(10)
		other.checkReplay()
	}
	if after := objects(); !slices.Equal(before, after) {
		t.Errorf("the folder had %v, and has %v", before, after)
	}
	if histories := testkit.Must(archive.Histories(t.Context(), s)); len(histories) != 4 {
		t.Errorf("the histories are %v", histories)
	}
	n.checkReplay()
	wantWhole(t, n.sync(), 0, 1)
}

func TestPruningKeepsTheWholeKeepPeriodAcrossLeaders(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.keep = time.Second
	nodes := startCluster(t, replica.Config{}, s, s, s)
	status := nodes[0].sync()
	cold := status.History + "/cold/segment"
	testkit.Check(t, s.Put(t.Context(), cold, strings.NewReader("x"), 1))
	for _, n := range nodes {
		n.lead()
		from := status.Ranges[0].From
		testkit.Eventually(t, "the oldest base is pruned", func() bool {
			n.append(10)
			status = n.sync()
			wantWhole(t, status, 0, 1)
			return status.Ranges[0].From.Index > from.Index
		})
		if time.Since(status.Ranges[0].From.Time) < s.keep {
			t.Errorf("it reaches back only to %v", status.Ranges[0].From.Time)
		}
	}
	s.faults.Set(hangDeletes)
	nodes[2].sync()
	nodes[2].checkReplay()
	testkit.Must(bucket.ReadAll(t.Context(), s, cold, 1))
}

// Otherwise the copy, which takes the folder for its own, would delete what the idle one needs.
func TestAnIdleClusterLeavesTheFolderThatItsCopyHasWrittenTo(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	n := startAlone(t, s, replica.Config{})
	l := n.list()
	end := l.Ranges()[0].End()
	theirs := fmt.Sprintf("%s/log/%020d-%016x-%020d-%016x-%020d-%020d.v1", l.History, end.Index, end.Sum, end.Index+1, 1, 0, end.Time)
	testkit.Check(t, s.Put(t.Context(), theirs, strings.NewReader(""), 0))
	if status := n.sync(); status.History == l.History {
		t.Fatalf("it stays: %+v", status)
	}
	n.checkReplay()
}

func TestAnOldCopyLeavesAFolderThatIsPrunedToOneBase(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	n := startAlone(t, s, replica.Config{})
	l := n.list()
	testkit.Check(t, n.Close())
	for _, o := range slices.Concat(l.Bases, l.Logs) {
		testkit.Check(t, s.Delete(t.Context(), o.Key))
	}
	theirs := fmt.Sprintf("%s/base/%020d-%016x-%020d-%020d.v1", l.History, 1000, 1, 0, l.Bases[0].Time)
	testkit.Check(t, s.Put(t.Context(), theirs, strings.NewReader(""), 0))
	start(t, s, n.cfg).sync()
	if objects := testkit.Must(bucket.ListAll(t.Context(), s, l.History+"/", "")); len(objects) != 1 {
		t.Errorf("the original's folder has %v", objects)
	}
}

func TestACopyThatHasDroppedItsLogErasesNothingOfTheOriginals(t *testing.T) {
	t.Parallel()
	for _, when := range []string{"before it archives", "while the bucket is away"} {
		t.Run(when, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			n := startAlone(t, s, replica.Config{})
			n.append(10)
			testkit.Check(t, n.Close())
			copied := smallLog(64 << 10)
			copied.Dir = t.TempDir()
			testkit.Check(t, os.CopyFS(copied.Dir, os.DirFS(n.cfg.Dir)))
			n = start(t, s, n.cfg)
			for range 3 {
				n.append(10)
				n.sync()
			}

			other := start(t, nil, copied)
			eraseIf := func(now string) {
				if now == when {
					do(other, wire.Erase, wire.EraseRequest{Topic: "t", Key: "k"})
				}
			}
			eraseIf("before it archives")
			for range 20 {
				other.append(32 << 10)
			}
			testkit.Eventually(t, "the log is dropped", func() bool { return other.logBytes() < 100<<10 })
			testkit.Check(t, other.Close())
			door := s.door()
			door.faults.Set(absent)
			other = start(t, door, copied)
			other.syncFails(api.ErrWaitTimeout, buckettest.ErrInjected.Error())
			eraseIf("while the bucket is away")
			door.faults.Set(nil)
			if status := other.sync(); status.History == n.status().History {
				t.Errorf("the copy stays: %+v", status)
			}
			if erasures := n.list().Erasures; len(erasures) > 0 {
				t.Errorf("the original's folder has %v", erasures)
			}
			wantWhole(t, n.sync(), 0, 1)
		})
	}
}
