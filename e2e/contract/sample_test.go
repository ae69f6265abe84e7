//go:build !race

package contract

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"go/constant"
	"go/types"
	"io"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/server/engine"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
)

// A sample is a zip file of what one release wrote, and of what it made of that.
// Each release that changes a format or adds a command leaves a directory of them.
const (
	// sampleData is a data directory, whose store ends before its Raft log does. A
	// sample has this or sampleBackup.
	sampleData   = "data"
	sampleBackup = "backup.logd"
	// sampleReplay lists a step for each entry in the rest of that log.
	sampleReplay = "replay.json"
	// sampleAnswers lists exchanges with the node, once it is open.
	sampleAnswers = "answers.json"
)

// sampleTime is when every sample was written, by its own clock. Its cluster's time
// does not go back, so nothing in a sample expires before then.
var sampleTime = time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)

type step struct {
	// Commands are the numbers of those that were not refused.
	Commands []int  `json:"commands"`
	Hash     string `json:"hash"`
}

type exchange struct {
	Request string   `json:"request"`
	Body    string   `json:"body,omitzero"`
	Headers []string `json:"headers,omitzero"`
	Status  int      `json:"status"`
	Reply   any      `json:"reply"`
}

func unzip(t *testing.T, path string) (dir string) {
	archive := testkit.Must(zip.OpenReader(path))
	defer archive.Close()
	dir = t.TempDir()
	if err := os.CopyFS(dir, archive); err != nil {
		t.Fatal(err)
	}
	return dir
}

func readJSON[T any](dir, name string) (v T) {
	testkit.MustSucceed(json.Unmarshal(testkit.Must(os.ReadFile(filepath.Join(dir, name))), &v))
	return v
}

func isBackup(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, sampleBackup))
	return err == nil
}

// eachSample runs test on a copy of each sample of each release.
func eachSample(t *testing.T, test func(t *testing.T, release, kind, dir string)) {
	releases := testkit.Must(filepath.Glob("testdata/format-*"))
	if !slices.Contains(releases, filepath.Join("testdata", currentFormat)) {
		t.Errorf("there are no samples of %s; run `make samples`", currentFormat)
	}
	for _, release := range releases {
		for _, kind := range sampleKinds {
			name := kind
			if filepath.Base(release) == "format-1" && kind == "segments" {
				name = "pebble" // It is converted to segments.
			}
			t.Run(filepath.Base(release)+"/"+name, func(t *testing.T) { test(t, release, kind, unzip(t, filepath.Join(release, name+".zip"))) })
		}
	}
}

var sampleKinds = []string{"bolt", "segments", "backup"}

// currentFormat names the directory for the samples of this program.
var currentFormat = fmt.Sprint("format-", fsm.Features)

// openSample serves a sample. A backup is unpacked as it was taken, without the new
// history that a restore begins.
func openSample(t *testing.T, dir string) (*logd.Node, *plain.API) {
	data := filepath.Join(dir, sampleData)
	if isBackup(dir) {
		testkit.Must(replica.Restore(t.Context(), backupIn(dir), replica.Config{Dir: data}, func(*store.DB) error { return nil }))
	}
	return serve(t, logd.Config{Dir: data, AuthFile: authFile(t)})
}

func backupIn(dir string) io.Reader {
	return bytes.NewReader(testkit.Must(os.ReadFile(filepath.Join(dir, sampleBackup))))
}

// answersOf returns a sample's answers, without those that its release got wrong.
func answersOf(t *testing.T, release, dir string) []exchange {
	if filepath.Base(release) != "format-1" {
		return readJSON[[]exchange](dir, sampleAnswers)
	}
	var everywhere []string
	if isBackup(dir) {
		// Its own are of a restore that gave out positions again. The directory holds the
		// same state, one tick of the clock later.
		dir, everywhere = unzip(t, filepath.Join(release, "pebble.zip")), []string{"time", "behind"}
	}
	answers := readJSON[[]exchange](dir, sampleAnswers)
	for _, answer := range answers {
		deleteFields(answer.Reply, everywhere)
	}
	return answers
}

// deleteFields deletes fields from a reply of format 1, and also a queue's progress, which
// left out the jobs that had been redriven.
func deleteFields(reply any, fields []string) {
	switch v := reply.(type) {
	case map[string]any:
		if v["type"] == "queue" {
			fields = slices.Concat(fields, []string{"checkpoint", "lag", "behind", "pending"})
		}
		maps.DeleteFunc(v, func(name string, _ any) bool { return slices.Contains(fields, name) })
		deleteFields(slices.Collect(maps.Values(v)), fields)
	case []any:
		for _, item := range v {
			deleteFields(item, fields)
		}
	}
}

func TestEverySampleOpensAndAnswersAsItDid(t *testing.T) {
	eachSample(t, func(t *testing.T, release, _, dir string) {
		node, web := openSample(t, dir)
		answers := answersOf(t, release, dir)
		for _, want := range answers {
			reply := web.Do(want.Request, want.Body, want.Headers...)
			var got any
			if err := json.Unmarshal(reply.Body, &got); err != nil || reply.Status != want.Status {
				t.Errorf("want the status %d, got %v", want.Status, reply)
			} else if difference := differ("", want.Reply, got); difference != "" {
				t.Errorf("%s %s: %s", want.Request, want.Body, difference)
			}
		}
		if len(answers) == 0 {
			t.Error("it has no answers")
		}

		wantAccounts(t, node.Client(), "opened", "deposited", "withdrawn")
		testkit.Must(node.Client().Append(t.Context(), "accounts", api.Draft{Key: "ada", Type: "closed", Value: []byte("bye")}))
		if err := node.Close(); err != nil {
			t.Fatal(err)
		}
		node, _ = serve(t, logd.Config{Dir: filepath.Join(dir, sampleData)})
		wantAccounts(t, node.Client(), "opened", "deposited", "withdrawn", "closed")
	})
}

func TestEverySampleBackupRestoresWhole(t *testing.T) {
	records := func(t *testing.T, node *logd.Node) (all []api.Record) {
		for _, topic := range testkit.Must(node.Client().Topics(t.Context())) {
			q := client.Query{Topic: topic.Name}
			if topic.Cold.Records > 0 { // A backup lacks those.
				q.Start = api.After(topic.Cold.Through)
			}
			for r, err := range node.Client().Read(t.Context(), q) {
				all = append(all, testkit.Must(r, err))
			}
		}
		return all
	}
	eachSample(t, func(t *testing.T, _, _, dir string) {
		if !isBackup(dir) {
			return
		}
		data := t.TempDir()
		testkit.Must(engine.Restore(t.Context(), backupIn(dir), replica.Config{Dir: data}))
		restored, _ := serve(t, logd.Config{Dir: data})
		taken, _ := openSample(t, dir)
		if got, want := records(t, restored), records(t, taken); !reflect.DeepEqual(got, want) {
			t.Errorf("its %d records differ from the backup's %d", len(got), len(want))
		}
		testkit.Must(restored.Client().Append(t.Context(), "accounts", api.Draft{Key: "ada", Type: "closed"}))
		wantAccounts(t, restored.Client(), "opened", "deposited", "withdrawn", "closed")
	})
}

// wantAccounts checks some content against the script, and not against a recording.
func wantAccounts(t *testing.T, c *client.Client, want ...string) {
	t.Helper()
	var got []string
	for r, err := range c.Read(t.Context(), client.Query{Topic: "accounts", Key: "ada"}) {
		got = append(got, testkit.Must(r, err).Type)
		if r.Type == "opened" && (string(r.Value) != `{"name": "Ädä", "n": 1.0}` || r.Headers["trace"] != "a1" || r.EventTime.Year() != 2001) {
			t.Errorf("got %+v", r)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("the account has the records %q, want %q", got, want)
	}
	if balance, _, err := client.NewTable[int](c, "balances").Get(t.Context(), "ada"); balance != 500 {
		t.Errorf("its balance is %d, %v", balance, err)
	}
}

// unstableFields are the fields that hold prose or opaque tokens. A sample's old tokens are
// checked by being sent.
var unstableFields = []string{"detail", "cursor", "history", "lease", "receipt", "stamp"}

// differ describes a way in which got lacks something of want. It may have more fields.
func differ(path string, want, got any) string {
	switch want := want.(type) {
	case map[string]any:
		if got, ok := got.(map[string]any); ok {
			for _, name := range slices.Sorted(maps.Keys(want)) {
				if value, ok := got[name]; !ok {
					return fmt.Sprintf("%s.%s is missing", path, name)
				} else if difference := differ(path+"."+name, want[name], value); difference != "" && !slices.Contains(unstableFields, name) {
					return difference
				}
			}
			return ""
		}
	case []any:
		if got, ok := got.([]any); ok && len(got) == len(want) {
			for i := range want {
				if difference := differ(fmt.Sprintf("%s[%d]", path, i), want[i], got[i]); difference != "" {
					return difference
				}
			}
			return ""
		}
	default:
		if want == got {
			return ""
		}
	}
	return fmt.Sprintf("%s was %v, and is now %v", path, want, got)
}

// entryHasher hashes the state after each entry.
type entryHasher struct {
	fsm.Machine
	t     *testing.T
	steps []step
}

func (s *entryHasher) Apply(entries []store.Entry, applied store.Applied) (results [][][]byte, err error) {
	if len(entries) == 0 {
		return s.Machine.Apply(nil, applied)
	}
	for i, entry := range entries {
		result, err := s.Machine.Apply(entries[i:i+1], applied)
		if err != nil {
			return nil, err
		}
		results = append(results, result...)
		done := step{Hash: hash(s.t, &s.Machine)}
		for j, command := range entry.Commands {
			if result[0][j][0] == 0 {
				done.Commands = append(done.Commands, int(command[0]))
			}
		}
		s.steps = append(s.steps, done)
	}
	return results, nil
}

func hash(t *testing.T, m *fsm.Machine) (sum string) {
	testkit.MustSucceed(m.Read(func(v *fsm.View) (err error) {
		sum, err = v.Hash(t.Context())
		return err
	}))
	return sum
}

// replay applies the rest of a sample's log. No engine runs, so nothing is added to it.
func replay(t *testing.T, dir string) []step {
	s := &entryHasher{t: t}
	defer s.Close()
	r, err := replica.Open(t.Context(), replica.Config{Dir: filepath.Join(dir, sampleData), ReserveBytes: -1}, s)
	if err == nil {
		err = r.Close()
	}
	if err != nil {
		t.Fatal(err)
	}
	return s.steps
}

func TestNoCommandHasChangedItsMeaning(t *testing.T) {
	covered := map[string][]int{}
	eachSample(t, func(t *testing.T, _, kind, dir string) {
		if isBackup(dir) {
			return // It has no log.
		}
		want, got := readJSON[[]step](dir, sampleReplay), replay(t, dir)
		if len(got) != len(want) {
			t.Fatalf("it replays %d entries, and had %d", len(got), len(want))
		}
		for i := range want {
			if got[i].Hash != want[i].Hash || !slices.Equal(got[i].Commands, want[i].Commands) {
				t.Fatalf("entry %d, with the commands %v of fsm/command.go, no longer leads to the state that it did", i, want[i].Commands)
			}
			covered[kind] = append(covered[kind], got[i].Commands...)
		}
	})
	for kind, commands := range covered {
		for _, number := range fsm.Numbers() {
			if !slices.Contains(commands, int(number)) && !t.Failed() {
				t.Errorf("no %s sample replays command %d; use it in the script's tail", kind, number)
			}
		}
	}
}

func TestTheSamplesHoldEveryKeyPrefix(t *testing.T) {
	held := map[string][]byte{}
	eachSample(t, func(t *testing.T, _, kind, dir string) {
		look := func(db *store.DB) error {
			rows := store.NewReader(db)
			defer rows.Close()
			for key := range rows.Rows([]byte{0}, []byte{0xff}) {
				if !slices.Contains(held[kind], key[0]) {
					held[kind] = append(held[kind], key[0])
				}
			}
			return nil
		}
		if isBackup(dir) { // This is before the restore drops the receipts.
			testkit.Must(replica.Restore(t.Context(), backupIn(dir), replica.Config{Dir: t.TempDir()}, look))
			return
		}
		db := testkit.Must(store.Open(storeOf(dir), store.Options{MustExist: true}))
		defer db.Release()
		_ = look(db)
	})

	scope, spans := exports(t, "internal/store").Scope(), 0
	for _, name := range scope.Names() {
		if c, ok := scope.Lookup(name).(*types.Const); ok && strings.HasSuffix(c.Type().String(), ".Span") {
			spans++
			span, _ := constant.Int64Val(c.Val())
			for kind, prefixes := range held {
				// A running node finishes an erasure, so that row exists only while a sample's log is replayed.
				if !slices.Contains(prefixes, byte(span)) && name != "Erasing" {
					t.Errorf("no %s sample has a row in store.%s; make one in the script", kind, name)
				}
			}
		}
	}
	for kind, prefixes := range held {
		if len(prefixes) > spans {
			t.Errorf("the %s samples have %d prefixes, and the store's table has only %d", kind, len(prefixes), spans)
		}
	}
}

func storeOf(dir string) string {
	return testkit.Must(filepath.Glob(filepath.Join(dir, sampleData, "store-*")))[0]
}
