package buckettest

import (
	"crypto/rand"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"filippo.io/age"

	"github.com/logd/logd/internal/archive/bucket"
	"github.com/logd/logd/internal/testkit"
)

// Location is an empty archive of a test's own.
type Location struct {
	URL string
	// Env has the variables that it needs. A test never uses the process's own.
	Env map[string]string
}

// Options returns what opens the location. keyFile may be empty.
func (l Location) Options(keyFile string) bucket.Options {
	return bucket.Options{KeyFile: keyFile, Getenv: func(name string) string { return l.Env[name] }}
}

// Open opens the location. keyFile may be empty.
func (l Location) Open(t testing.TB, keyFile string) bucket.Bucket {
	t.Helper()
	b, err := bucket.Open(l.URL, l.Options(keyFile))
	testkit.Check(t, err)
	return b
}

// Dir returns a directory.
func Dir(t testing.TB) Location { return Location{URL: "file://" + t.TempDir()} }

// S3 returns a new prefix on the server that .ci/seaweedfs.sh has started, or skips the test.
func S3(t testing.TB) Location {
	t.Helper()
	if os.Getenv("LOGD_TEST_S3") == "" {
		testkit.Missing(t, "an S3 server in LOGD_TEST_S3: see .ci/seaweedfs.sh")
	}
	server, err := url.Parse(os.Getenv("LOGD_TEST_S3"))
	if err != nil {
		t.Fatal("LOGD_TEST_S3 is not a URL")
	}
	if addr, err := netip.ParseAddr(server.Hostname()); err != nil || !addr.IsLoopback() {
		t.Fatal("LOGD_TEST_S3 must name a loopback address")
	}
	secret, _ := server.User.Password()
	return Location{URL: "s3:/" + server.Path + "/" + rand.Text(), Env: map[string]string{
		"AWS_ENDPOINT_URL": server.Scheme + "://" + server.Host, "AWS_ACCESS_KEY_ID": server.User.Username(), "AWS_SECRET_ACCESS_KEY": secret,
	}}
}

// OnEachBackend runs a test on a directory and on S3, in parallel.
func OnEachBackend(t *testing.T, test func(*testing.T, Location)) {
	t.Parallel()
	for name, backend := range map[string]func(testing.TB) Location{"dir": Dir, "s3": S3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, backend(t))
		})
	}
}

// KeyFile returns the path of a file with a new key.
func KeyFile(t testing.TB) string {
	path := filepath.Join(t.TempDir(), "key")
	testkit.Check(t, os.WriteFile(path, []byte("# A comment.\n"+testkit.Must(age.GenerateX25519Identity()).String()+"\n"), 0o600))
	return path
}
