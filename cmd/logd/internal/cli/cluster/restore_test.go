package cluster_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/logd/logd/cmd/logd/internal/cli/clitest"
	"github.com/logd/logd/internal/archive/bucket/buckettest"
	"github.com/logd/logd/internal/testkit"
)

func TestADeletedTopicIsCopiedBackFromAnArchive(t *testing.T) {
	t.Parallel()
	bucket, keyFile := t.TempDir(), buckettest.KeyFile(t)
	s := clitest.NewSession(t, "--archive", "file://"+bucket, "--archive-key-file", keyFile)
	s.OK("archive sync")
	s.Node.Append("orders", clitest.ThreeOrders)
	s.OK("topic delete orders --yes")
	s.OK("archive sync")
	offline := func(command string, flags ...string) (string, error) {
		return clitest.Execute(t, append(append(strings.Fields(command), "file://"+bucket, "--archive-key-file", keyFile), flags...)...)
	}

	testkit.WantText(t, testkit.Must(offline("archive list")), "(position 3, ")
	deletion := regexp.MustCompile(`topic +orders +(\d+)`).FindStringSubmatch(testkit.Must(offline("archive deletions", "--since", "1h")))
	dir := t.TempDir()
	testkit.WantText(t, testkit.Must(offline("restore", "--data", dir, "--until-index", deletion[1])), "through index "+deletion[1]+" (position 3, ")
	copied := &clitest.Session{T: t, Addr: clitest.Serve(t, "--data", dir)}
	file := filepath.Join(t.TempDir(), "orders.ndjson")
	testkit.Check(t, os.WriteFile(file, []byte(copied.OK("read orders")), 0o600))
	s.OK("topic create orders --partitions 2")
	s.OK("append orders --records "+file, "Appended 3 records")

	_, err := offline("restore", "--data", dir)
	testkit.WantText(t, err, "nothing was restored")
	_, err = clitest.Execute(t, "restore", file, "--data", t.TempDir(), "--until", "2")
	testkit.WantText(t, err, "a backup is restored whole")

	testkit.WantText(t, testkit.Must(offline("archive verify")), "found 0 problems")
	logs := testkit.Must(filepath.Glob(filepath.Join(bucket, "*", "log", "0*")))
	testkit.Check(t, os.Truncate(logs[len(logs)-1], 250))
	out, err := offline("archive verify")
	testkit.WantText(t, err, "the archive has")
	testkit.WantText(t, out, filepath.Base(logs[len(logs)-1])+" is damaged")
}
