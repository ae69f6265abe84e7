//go:build !race

package contract

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/archive/bucket"
	"github.com/logd/logd/internal/archive/restore"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/testkit"
)

// The sample of an archive has the objects in sampleArchive, and a list of restorePoints in sampleRestores.
const sampleRestores = "restores.json"

// archiveKeys has the key of each sample of an archive. The key protects nothing, and must never change.
var archiveKeys = map[string]string{
	"archive":           "",
	"archive-encrypted": "AGE-SECRET-KEY-16GANEQR455T0H4YR6M9GT474PJYJTA0EL6NZCACH86YSQ6WX2ZFSP6KCSM",
}

// restorePoint is a restore, and what it gave.
type restorePoint struct {
	History string `json:"history"`
	// Position or Index is the target. With neither, it is the history's end.
	Position api.Position `json:"position,omitzero"`
	Index    uint64       `json:"index,omitzero"`

	Reached restore.Point `json:"reached"`
	Hash    string        `json:"hash"`
	// Records is what [recordsOf] the restored node must give.
	Records string `json:"records"`
}

// site is an archive in a directory.
type site struct {
	bucket.Bucket
	url, keyFile string
}

func openSite(t *testing.T, sample, key string) site {
	s := site{url: "file://" + filepath.Join(sample, sampleArchive)}
	if key != "" {
		s.keyFile = filepath.Join(t.TempDir(), "key")
		testkit.Check(t, os.WriteFile(s.keyFile, []byte(key), 0o600))
	}
	s.Bucket = testkit.Must(bucket.Open(s.url, bucket.Options{KeyFile: s.keyFile}))
	return s
}

// restore restores a point into a new data directory.
func (s site) restore(t *testing.T, p restorePoint) (data string, _ *restore.Result) {
	t.Helper()
	data = t.TempDir()
	result, err := restore.Run(t.Context(), restore.Source{Bucket: s, History: p.History},
		restore.Options{Target: restore.Target{Position: p.Position, Index: p.Index}, Node: replica.Config{Dir: data}, Hash: true})
	testkit.Check(t, err)
	return data, result
}

// recordsOf lists the records of the archived topics. An erasure has a minus before its key.
func recordsOf(t *testing.T, c *client.Client) string {
	var records []string
	for _, topic := range []string{"cold", "local"} {
		for r, err := range c.Read(t.Context(), client.Query{Topic: topic}) {
			if testkit.Check(t, err); r.IsErasure() {
				records = append(records, "-"+r.Key)
			} else {
				records = append(records, fmt.Sprintf("%s=%s", r.Key, r.Value))
			}
		}
	}
	return strings.Join(records, " ")
}

// eachArchive runs test on a copy of each archive of each release. Format 1 had none.
func eachArchive(t *testing.T, test func(t *testing.T, dir, key string)) {
	for _, release := range testkit.Must(filepath.Glob("testdata/format-*")) {
		for name, key := range archiveKeys {
			if format := filepath.Base(release); format != "format-1" {
				t.Run(format+"/"+name, func(t *testing.T) { test(t, unzip(t, filepath.Join(release, name+".zip")), key) })
			}
		}
	}
}

func TestEverySampleArchiveRestoresAsItDid(t *testing.T) { eachArchive(t, checkArchive) }

func checkArchive(t *testing.T, dir, key string) {
	report := testkit.Must(restore.Verify(t.Context(), restore.Source{Bucket: openSite(t, dir, key)}, t.TempDir()))
	if len(report.Problems) > 0 || len(report.Spans) != 2 {
		t.Errorf("want a whole range for each of two histories, got %+v", report)
	}
	if key != "" {
		if _, err := restore.Verify(t.Context(), restore.Source{Bucket: openSite(t, dir, "")}, t.TempDir()); !errors.Is(err, bucket.ErrKey) {
			t.Errorf("without the key, got %v", err)
		}
	}

	points := readJSON[[]restorePoint](dir, sampleRestores)
	if len(points) == 0 {
		t.Error("it has no restores")
	}
	for i, want := range points {
		s := openSite(t, copyOf(t, dir), key) // The restored node adds a history.
		data, got := s.restore(t, want)
		if got.Point != want.Reached || got.Hash != want.Hash || got.Avoided != nil || got.Cold.Missing != nil {
			t.Errorf("restore %d gave %+v, want %+v", i, got, want)
		}
		node, _ := serve(t, logd.Config{Dir: data, Archive: s.url, ArchiveKeyFile: s.keyFile})
		testkit.Must(node.Client().Append(t.Context(), "local", api.Draft{Key: "new", Value: []byte("0")}))
		if records := recordsOf(t, node.Client()); records != want.Records+" new=0" {
			t.Errorf("after restore %d and a write, the records are %q; they were %q", i, records, want.Records)
		}
		testkit.Check(t, node.Close())
	}
}

// folderDeclaration matches the code that names a kind of object's folder.
var folderDeclaration = regexp.MustCompile(`Folder\b.*"(/[a-z/]+/)"`)

func TestTheSampleArchivesHoldEveryKindOfObject(t *testing.T) {
	var folders []string
	for _, writer := range []string{"internal/archive", "internal/server/cold"} {
		for _, file := range testkit.Must(filepath.Glob(testkit.Path(writer + "/*.go"))) {
			for _, match := range folderDeclaration.FindAllSubmatch(testkit.Must(os.ReadFile(file)), -1) {
				folders = append(folders, string(match[1]))
			}
		}
	}
	for name, key := range archiveKeys {
		s := openSite(t, unzip(t, filepath.Join("testdata", currentFormat, name+".zip")), key)
		held := map[string]bool{"/cold/probe/": true} // A probe is deleted at once, and no later release reads it.
		for _, o := range testkit.Must(bucket.ListAll(t.Context(), s, "", "")) {
			_, path, _ := strings.Cut(o.Key, "/")
			if i := slices.IndexFunc(folders, func(folder string) bool { return strings.HasPrefix("/"+path, folder) }); i >= 0 {
				held[folders[i]] = true
			} else {
				t.Errorf("%s.zip has %s, which is in none of the folders %q", name, o.Key, folders)
			}
		}
		for _, folder := range folders {
			if !held[folder] {
				t.Errorf("%s.zip has no object in %s; make one in the script", name, folder)
			}
		}
	}
}
