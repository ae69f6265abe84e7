//go:build !race

package contract

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/httpapi"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/kafkagroups"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/server/engine"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
)

// releasedFormat is the last format that a release writes. Its samples, and all earlier ones, never change.
const releasedFormat = 2

// mayWrite refuses the samples of a released format. It refuses others that exist in dir, unless replace names it.
func mayWrite(format int, dir, replace string) error {
	if format <= releasedFormat {
		return fmt.Errorf("format %d is released, so its samples must never change; raise fsm.Features", format)
	}
	if _, err := os.Stat(dir); err == nil && replace != filepath.Base(dir) {
		return fmt.Errorf("%s exists; to overwrite it, run `make samples REPLACE=%s`", dir, filepath.Base(dir))
	}
	return nil
}

func TestReleasedSamplesAreNeverOverwritten(t *testing.T) {
	for _, format := range []int{1, 2} {
		name := fmt.Sprint("format-", format)
		testkit.WantText(t, mayWrite(format, filepath.Join("testdata", name), name), "is released")
	}
}

func TestSamplesAreNotOverwrittenByAccident(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "format-99")
	if err := mayWrite(99, dir, ""); err != nil {
		t.Error(err)
	}
	testkit.MustSucceed(os.Mkdir(dir, 0o755))
	for replace, allowed := range map[string]bool{"": false, "99": false, "format-2": false, "format-99": true} {
		if err := mayWrite(99, dir, replace); (err == nil) != allowed {
			t.Errorf("REPLACE=%s: got %v", replace, err)
		}
	}
}

// TestRecordSamples keeps its samples only under "make samples". Otherwise it shows
// that the script still runs.
func TestRecordSamples(t *testing.T) {
	replace, keep := os.LookupEnv("LOGD_TEST_SAMPLES")
	dir := t.TempDir()
	if keep {
		dir = filepath.Join("testdata", currentFormat)
		if err := mayWrite(fsm.Features, dir, replace); err != nil {
			t.Fatal(err)
		}
	}
	samples := map[string][]byte{}
	for _, raftLog := range []string{"bolt", "segments"} {
		samples[raftLog], samples["backup"] = record(t, raftLog)
	}
	for name, key := range archiveKeys {
		samples[name] = recordArchive(t, key)
	}
	if t.Failed() {
		return
	}
	testkit.MustSucceed(os.MkdirAll(dir, 0o755))
	for kind, sample := range samples {
		testkit.MustSucceed(os.WriteFile(filepath.Join(dir, kind+".zip"), sample, 0o644))
	}
}

// recorder runs the script.
type recorder struct {
	t    *testing.T
	node *plain.API
	// backend is the same node, while the script runs.
	backend wire.Backend
	// requests counts those sent, and drives the clock.
	requests atomic.Int64
	answers  []exchange
	// kept has the tokens that later parts of the script send.
	kept map[string]string
	// segments are the objects of the cold records, by key.
	segments map[string][]byte
}

func (r *recorder) now() time.Time {
	return sampleTime.Add(time.Duration(r.requests.Load()) * 10 * time.Millisecond)
}

// do sends a request that must succeed.
func (r *recorder) do(request, body string, headers ...string) *plain.Reply {
	r.t.Helper()
	r.requests.Add(1)
	return r.node.Do(request, body, headers...).OK()
}

// saveAnswer records an answer, which may be a refusal.
func (r *recorder) saveAnswer(request, body string, headers ...string) {
	if !strings.Contains(strings.Join(headers, ""), "Authorization") {
		headers = append(headers, "Authorization: Bearer "+rootSecret)
	}
	reply := r.node.Do(request, body, headers...)
	answer := exchange{Request: request, Body: body, Headers: headers, Status: reply.Status}
	if err := json.Unmarshal(reply.Body, &answer.Reply); err != nil || reply.Status == 400 {
		r.t.Errorf("the script asks amiss: %v", reply)
	}
	r.answers = append(r.answers, answer)
}

// saveRequest is saveAnswer for a request whose reply races with the work that it sets off.
func (r *recorder) saveRequest(request, body string) {
	r.saveAnswer(request, body)
	r.answers[len(r.answers)-1].Reply = struct{}{}
}

// run opens a node for a part of the script, and returns a backup of the result.
func (r *recorder) run(cfg replica.Config, part func()) (backup []byte) {
	e := testkit.Must(engine.Open(r.t.Context(), cfg))
	defer func() { testkit.MustSucceed(e.Close()) }()
	server := httptest.NewServer(httpapi.New(e, httpapi.Config{}))
	defer server.Close()
	r.node, r.backend = plain.New(r.t, server.URL), e
	part()
	return r.do("GET /v1/backup", "").Body
}

// record returns the sample of a data directory, and that of its backup.
func record(t *testing.T, raftLog string) (directory, backup []byte) {
	r := &recorder{t: t, kept: map[string]string{}, segments: map[string][]byte{}}
	// A small memtable makes the store lay out a little data as it does a lot.
	cfg := replica.Config{Dir: t.TempDir(), Name: "sample", RaftLog: raftLog, Now: r.now, ReserveBytes: -1, Store: store.Options{MemTableBytes: 1 << 20}}

	// The restore gives it a lineage and a snapshot, and leaves the bulk out of its log.
	// It begins in format 1, since a cluster takes back a first time as far ahead as this one.
	older := cfg
	older.Features = 1
	r.run(older, func() { r.do("PUT /v1/topics/first", ""); r.do("POST /v1/topics/first/records", `{"value":1}`) })
	origin := r.run(cfg, r.origin)
	dir := t.TempDir()
	cfg.Dir = filepath.Join(dir, sampleData)
	testkit.Must(engine.Restore(t.Context(), bytes.NewReader(origin), cfg))
	r.run(cfg, func() { r.everything("flushed") })
	r.cool(cfg, "flushed")

	// With this store put back, the rest is as if a crash had come before a flush.
	flushed := copyOf(t, storeOf(dir))
	backupDir := t.TempDir()
	testkit.MustSucceed(os.WriteFile(filepath.Join(backupDir, sampleBackup), r.run(cfg, r.tail), 0o644))
	r.cool(cfg, "logged")
	live := r.leadersCommands(cfg)
	path := storeOf(dir)
	testkit.MustSucceed(os.RemoveAll(path))
	testkit.MustSucceed(os.CopyFS(path, os.DirFS(flushed)))

	steps := replay(t, copyOf(t, dir))
	if len(steps) == 0 || steps[len(steps)-1].Hash != live {
		t.Fatal("the replay does not end in the state that the node had")
	}
	writeJSON(dir, sampleReplay, steps)
	r.writeSegments(dir)
	return r.seal(dir), r.seal(backupDir)
}

// leadersCommands proposes those that no request leads to, and returns the hash.
func (r *recorder) leadersCommands(cfg replica.Config) string {
	var machine fsm.Machine
	defer machine.Close()
	node := testkit.Must(replica.Open(r.t.Context(), cfg, &machine))
	defer func() { testkit.MustSucceed(node.Close()) }()
	// Only a reset that takes long to count keeps its hold.
	key := api.ConsumerKey{Type: api.Route, Name: "logged"}
	hold := &command.HoldForReset{Reset: command.Reset{ConsumerKey: key, To: api.Latest()}}
	held, _, err := node.Propose(r.t.Context(), testkit.Must(fsm.HoldForReset.Encode(hold, command.RequestID{})))
	testkit.MustSucceed(err)
	term, _ := node.LeaderTerm()
	point := command.ArchivePoint{Index: 1, Position: 1, Time: sampleTime.UnixMilli()}
	mark := &command.MarkArchived{Term: term, Folder: "sample", Through: 1, Sum: 2, Cut: point.Time, Ranges: []command.ArchiveRange{{From: point, Through: point}}, OldestBase: 1, Gaps: 1, Bytes: 3}
	for _, command := range [][]byte{
		testkit.Must(fsm.MarkArchived.Encode(mark, command.RequestID{})),
		testkit.Must(fsm.Erase.Encode(&command.Erase{Topic: "logged-erased", Key: []byte("unarchived"), Work: 100}, command.RequestID{})),
		testkit.Must(fsm.KeepHold.Encode(&command.KeepHold{ConsumerKey: key, Hold: testkit.Must(fsm.HoldForReset.Decode(held)).Hold, End: true}, command.RequestID{})),
		testkit.Must(fsm.SetRootTokens.Encode(&command.SetRootTokens{Member: "gone"}, command.RequestID{})),
		testkit.Must(fsm.Upgrade.Encode(new(fsm.Features), command.RequestID{})),
		testkit.Must(fsm.ExpireKafkaGroups.Encode(&kafkagroups.Expire{Names: []string{"logged"}}, command.RequestID{})),
		testkit.Must(fsm.Tick.Encode(&command.None{}, command.RequestID{})),
		testkit.Must(fsm.RaiseFeatures.Encode(new(fsm.Features), command.RequestID{})),
	} {
		_, _, err := node.Propose(r.t.Context(), command)
		testkit.MustSucceed(err)
	}
	return hash(r.t, &machine)
}

// seal adds what a copy of the sample answers, and packs it.
func (r *recorder) seal(dir string) []byte {
	_, r.node = openSample(r.t, copyOf(r.t, dir))
	r.answers = nil
	r.questions()
	writeJSON(dir, sampleAnswers, r.answers)
	return pack(dir)
}

// pack returns a directory's files as a zip file.
func pack(dir string) []byte {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	testkit.MustSucceed(fs.WalkDir(os.DirFS(dir), ".", func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			_, err = testkit.Must(archive.Create(path)).Write(testkit.Must(os.ReadFile(filepath.Join(dir, path))))
		}
		return err
	}))
	testkit.MustSucceed(archive.Close())
	return packed.Bytes()
}

func copyOf(t *testing.T, dir string) string {
	clone := t.TempDir()
	testkit.MustSucceed(os.CopyFS(clone, os.DirFS(dir)))
	return clone
}

func writeJSON(dir, name string, v any) {
	testkit.MustSucceed(os.WriteFile(filepath.Join(dir, name), testkit.Must(json.MarshalIndent(v, "", " ")), 0o644))
}
