package wholefile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/logd/logd/internal/testkit"
)

func TestAFileIsReplacedWholeOrNotAtAll(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	reference := filepath.Join(t.TempDir(), "reference")
	testkit.Check(t, os.WriteFile(reference, nil, 0o640))
	wantMode := testkit.Must(os.Stat(reference)).Mode() // It depends on the umask.
	write := func(text string, failure error) error {
		return Write(path, 0o640, func(w io.Writer) error {
			if mode := testkit.Must(w.(*os.File).Stat()).Mode(); mode != wantMode {
				t.Errorf("the file was created with mode %v", mode)
			}
			testkit.Must(io.WriteString(w, text))
			return failure
		})
	}
	testkit.Check(t, write("first", nil))
	testkit.Check(t, write("second", nil))
	testkit.WantText(t, write("third", errors.New("interrupted")), "interrupted")

	text, info, files := testkit.Must(os.ReadFile(path)), testkit.Must(os.Stat(path)), testkit.Must(os.ReadDir(dir))
	if string(text) != "second" || info.Mode() != wantMode || len(files) != 1 {
		t.Fatalf("the file has %q and mode %v, and the directory %v", text, info.Mode(), files)
	}
}

func TestAPathThatCannotBeAFileIsNamed(t *testing.T) {
	dir := t.TempDir()
	fill := func(io.Writer) error { return nil }
	testkit.WantText(t, Write(dir, 0o600, fill), dir, "not a regular file")
	testkit.WantText(t, Write(filepath.Join(dir, "missing", "file"), 0o600, fill), "write in directory", "missing")
}
