package testkit

import (
	"os"
	"path/filepath"
	"testing"
)

// Path returns the absolute path of a file, given its path within the repository.
func Path(name string) string {
	for dir := Must(os.Getwd()); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "internal", "testkit")); err == nil {
			return filepath.Join(dir, filepath.FromSlash(name))
		}
	}
	panic("the working directory is outside the repository")
}

// Read returns the text of a file, given its path within the repository.
func Read(name string) string { return string(Must(os.ReadFile(Path(name)))) }

// SharedData returns the path of public test data. Without it the test is skipped.
func SharedData(t testing.TB, name string) string {
	t.Helper()
	path := Path("../shared/data/" + name)
	if _, err := os.Stat(path); err != nil {
		Missing(t, "the public test data in ../shared")
	}
	return path
}

// Missing skips a test for want of something, or fails it under LOGD_TEST_ALL=1.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("LOGD_TEST_ALL") == "1" {
		t.Fatalf("this test needs %s", what)
	}
	t.Skipf("this test needs %s", what)
}
