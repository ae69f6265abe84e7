package cli_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/logd/logd/cmd/logd/internal/cli/clitest"
	"github.com/logd/logd/internal/testkit"
)

func TestWhatReadPrintsCanBeAppendedUnchanged(t *testing.T) {
	const records = `{"partition":1,"key_base64":"/w==","type":"x","tags":["g"],"event_time":"2001-02-03T04:05:06.789Z","value":{"n": 1.0}}
{"partition":2,"key_base64":"","headers":{"b":"1"},"header_list":[{"name":"b","value":"1"},{"name":"a","value":null}],"value_base64":"AA=="}
{"partition":3,"tombstone":true}
`
	s, file := clitest.NewSession(t), filepath.Join(t.TempDir(), "records")
	assigned := regexp.MustCompile(`"position":\d+,"topic":"\w+",|"offset":0,"time":"[^"]*",`)
	text := records
	for _, topic := range []string{"first", "second"} {
		testkit.Check(t, os.WriteFile(file, []byte(text), 0o600))
		s.OK("append " + topic + " " + file + " --records --create")
		text = s.OK("read " + topic + " --offsets")
		if got := assigned.ReplaceAllString(text, ""); got != records {
			t.Fatalf("%s holds\n%s", topic, got)
		}
	}
	clitest.WantRecords(t, s.OK("read first --key-base64 /w=="), 1)
	clitest.WantRecords(t, s.OK("get first --key-base64="), 2)

	testkit.Check(t, os.WriteFile(file, []byte(`{"kye":"k","value":1}`), 0o600))
	s.Expect(1, "append first "+file+" --records", "line 1", "kye")
}
