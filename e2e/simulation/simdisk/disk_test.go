package simdisk

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/logd/logd/internal/testkit"
)

func contents(d *Disk, name string) string {
	return string(testkit.Must(io.ReadAll(testkit.Must(d.Open(name)))))
}

func sectors(letters string) (b []byte) {
	for _, letter := range []byte(letters) {
		b = append(b, bytes.Repeat([]byte{letter}, sectorBytes)...)
	}
	return b
}

func TestAPowerLossKeepsWhatWasSyncedAndAnyPartOfTheRest(t *testing.T) {
	d := New(1 << 20)
	testkit.Check(t, d.WriteWhole("/f", sectors("aaa")))
	testkit.Must(testkit.Must(d.OpenReadWrite("/f", "")).WriteAt(sectors("bb"), sectorBytes))
	testkit.Check(t, errors.Join(d.Link("/f", "/g"), d.Rename("/g", "/h")))
	files, listings := map[string]bool{}, map[string]bool{}
	for seed := range uint64(100) {
		after := d.AfterKill().AfterPowerLoss(rand.New(rand.NewPCG(seed, 0)), 0.5)
		files[contents(after, "/f")], listings[strings.Join(testkit.Must(after.List("/")), "")] = true, true
	}
	for _, want := range []string{"aaa", "aab", "aba", "abb"} {
		if !files[string(sectors(want))] || len(files) != 4 {
			t.Errorf("%d outcomes, with %s: %t", len(files), want, files[string(sectors(want))])
		}
	}
	if len(listings) != 3 || !listings["f"] || !listings["fg"] || !listings["fh"] {
		t.Errorf("the directory held %v", listings)
	}
}

func TestAFailedSyncLosesItsPagesForGood(t *testing.T) {
	d := New(1 << 20)
	testkit.Check(t, d.WriteWhole("/f", []byte("old")))
	var failure error
	d.SetHook(func(Op, string) error { return failure })
	f := testkit.Must(d.OpenReadWrite("/f", ""))
	testkit.Must(f.Write([]byte("new")))
	if failure = syscall.EIO; !errors.Is(f.Sync(), syscall.EIO) {
		t.Fatal("the sync did not fail")
	}
	failure = nil
	testkit.Check(t, f.Sync())
	if cached, durable := contents(d.AfterKill(), "/f"), contents(d.AfterPowerLoss(rand.New(rand.NewPCG(1, 0)), 1), "/f"); cached != "new" || durable != "old" {
		t.Errorf("the cache has %q and the medium %q", cached, durable)
	}
}

func TestAFullDiskTakesWhatFitsAndFreesAFileWithItsLastLink(t *testing.T) {
	d := New(1000)
	f := testkit.Must(d.Create("/f", vfs.WriteCategoryUnspecified))
	d.Fill(10)
	if n, err := f.Write(make([]byte, 20)); n != 10 || !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("wrote %d bytes: %v", n, err)
	}
	testkit.Check(t, d.Link("/f", "/g"))
	d = d.AfterKill()
	for i, name := range []string{"/f", "/g"} {
		testkit.Check(t, d.Remove(name))
		if free := testkit.Must(d.GetDiskUsage("/")).AvailBytes; free != uint64(10*i) {
			t.Errorf("%d bytes are free after removing %s", free, name)
		}
	}
}
