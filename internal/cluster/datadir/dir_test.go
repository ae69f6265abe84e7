package datadir

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/logstore"
	"github.com/logd/logd/internal/cluster/snapshot"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
)

func options(t *testing.T, kind string) Options {
	return Options{
		Path: filepath.Join(t.TempDir(), "new", "data"), RaftLog: kind,
		Store: store.Options{FS: vfs.Default, MemTableBytes: 1 << 20}, OnFailure: func(err error) { t.Error(err) },
	}
}

// withOpen runs use on an open directory, which it creates if need be.
func withOpen(t *testing.T, opts Options, use func(*Dir, *store.DB)) {
	t.Helper()
	d := testkit.Must(Lock(opts))
	if d.Identity().Node == "" {
		testkit.Check(t, d.Create("n1", time.Now()))
	}
	db := testkit.Must(d.Open())
	testkit.Check(t, d.DetectCopy())
	use(d, db)
	testkit.Check(t, d.Close(func() error { db.Release(); return nil }))
}

func wantFiles(t *testing.T, dir string, want ...string) {
	t.Helper()
	var names []string
	for _, entry := range testkit.Must(os.ReadDir(dir)) {
		names = append(names, entry.Name())
	}
	if !slices.Equal(names, want) {
		t.Fatalf("the directory holds %q, not %q", names, want)
	}
}

func noEdit(*store.DB) error { return nil }

func TestOpenDeletesWhatACrashLeftAndNothingElse(t *testing.T) {
	opts := options(t, "")
	withOpen(t, opts, func(*Dir, *store.DB) {})
	for _, name := range []string{"raft-2.db", "store-7", "checkpoint-1", ".node.json.123.partial", "raft-1.db.damaged", "notes"} {
		testkit.Check(t, os.WriteFile(filepath.Join(opts.Path, name), nil, 0o600))
	}
	withOpen(t, opts, func(*Dir, *store.DB) {})
	wantFiles(t, opts.Path, "LOCK", "node.json", "notes", "raft-1.db", "raft-1.db.damaged", "store-1")
}

func TestAClosedDirectoryIsNeverWritten(t *testing.T) {
	var closed *Dir
	opts := options(t, "")
	withOpen(t, opts, func(d *Dir, _ *store.DB) {
		closed = d
		_, err := Lock(opts)
		testkit.WantText(t, err, "in use")
	})
	testkit.WantText(t, closed.UpdateIdentity(func(id *Identity) { id.Cluster = "late" }), "closed")
	withOpen(t, opts, func(d *Dir, _ *store.DB) {
		if d.Identity() != closed.Identity() {
			t.Errorf("the identity went from %+v to %+v", closed.Identity(), d.Identity())
		}
	})
}

func TestAMovedLogIsNoCopyButACopiedDirectoryIs(t *testing.T) {
	for _, kind := range []string{logstore.Bolt, logstore.Segments} {
		opts, copied := options(t, kind), options(t, kind)
		withOpen(t, opts, func(d *Dir, _ *store.DB) {
			testkit.Check(t, d.Log.StoreLog(&raft.Log{Index: 1, Term: 1, Data: []byte("kept")}))
			testkit.Check(t, d.MoveLog(t.Context()))
			wantFiles(t, opts.Path, "LOCK", "node.json", "raft-2.db", "store-1")
		})
		testkit.Check(t, os.CopyFS(copied.Path, os.DirFS(opts.Path)))
		withOpen(t, opts, func(d *Dir, _ *store.DB) {
			if entry, err := d.Log.Read(1); err != nil || string(entry.Data) != "kept" || d.Identity().Copied {
				t.Errorf("%s: after a move the entry is %+v, %v, and the identity %+v", kind, entry, err, d.Identity())
			}
			// Creation times are coarse, so the copy's could be the same.
			testkit.Check(t, os.WriteFile(filepath.Join(copied.Path, identityFile),
				bytes.Replace(testkit.Must(os.ReadFile(d.join(identityFile))), []byte(`"log_born": 1`), []byte(`"log_born": 2`), 1), 0o600))
		})
		withOpen(t, copied, func(d *Dir, _ *store.DB) {
			if id := d.Identity(); id.Copied != (id.LogCreated != 0) {
				t.Errorf("%s: a copy has the identity %+v", kind, id)
			}
		})
	}
}

func TestRestoreAndRecoverEachStartANewCluster(t *testing.T) {
	var backup bytes.Buffer
	withOpen(t, options(t, ""), func(d *Dir, db *store.DB) {
		checkpoint := testkit.Must(snapshot.Take(t.Context(), db, d.NewCheckpointPath(), d.StoreOptions, false))
		testkit.Must(checkpoint.WriteTo(&backup))
		testkit.Check(t, checkpoint.Close())
	})
	opts := options(t, "")
	wantCluster := func(cluster, name string) {
		t.Helper()
		withOpen(t, opts, func(d *Dir, db *store.DB) {
			if id, applied := d.Identity(), testkit.Must(store.ReadApplied(db)); id.Cluster != cluster || applied.Cluster != cluster || id.Name != name {
				t.Errorf("cluster %s has the identity %+v, and the store %+v", cluster, id, applied)
			}
		})
	}
	restored := testkit.Must(Restore(t.Context(), opts, &backup, "restored", nil, noEdit, func(string) {}))
	wantCluster(restored, "restored")

	testkit.Check(t, os.Truncate(filepath.Join(opts.Path, "raft-2.db", "00000001.seg"), 100))
	var recovered string
	testkit.Check(t, Offline(t.Context(), opts, func(ctx context.Context, d *Dir) error {
		db, damage, err := d.OpenOrSalvage()
		testkit.Check(t, err)
		defer db.Release()
		testkit.WantText(t, damage, "raft-2.db")
		recovered, err = d.Recover(ctx, db, "recovered", true, noEdit, noEdit)
		return err
	}))
	if wantCluster(recovered, "recovered"); recovered == restored {
		t.Error("the recovery kept the cluster's ID")
	}
	wantFiles(t, opts.Path, "LOCK", "node.json", "raft-2.db.damaged", "raft-3.db", "store-3")
}

func TestARecoveryKeepsARaisedFormat(t *testing.T) {
	opts := options(t, logstore.Bolt)
	withOpen(t, opts, func(d *Dir, db *store.DB) {
		testkit.Check(t, d.RaiseFormat())
		testkit.Must(d.Recover(t.Context(), db, "recovered", false, noEdit, noEdit))
		if id := d.Identity(); id.Name != "recovered" || id.RaftLog != logstore.Bolt || id.Format != raisedFormat {
			t.Errorf("the identity is %+v", id)
		}
	})
}

func TestOnlyDamageSuggestsGivingUpTheData(t *testing.T) {
	testkit.WantText(t, Damaged("file", syscall.ENOSPC), "Nothing is lost", "free some space")
	testkit.WantText(t, Damaged("file", os.ErrPermission), "Nothing is lost", "access")
	testkit.WantText(t, Damaged("file", errors.New("bad checksum")), "file: bad checksum", "logd cluster replace")
}
