package e2e

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
	"github.com/logd/logd/internal/testkit/proctest"
)

const (
	compactT  = "POST /v1/topics/t/compact"
	readModel = `{"kind":"read-model","partitions":1,"tombstone_retention":"0s"}`
)

type topicFigures struct{ Records, Oldest uint64 }

func TestSeekingTheEarthquakesEqualsALinearScan(t *testing.T) {
	file, err := os.Open(testkit.SharedData(t, "earthquakes.ndjson"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var body strings.Builder
	var times []int64
	for lines := bufio.NewScanner(file); lines.Scan(); {
		var quake struct {
			Properties struct {
				Time  int64
				Place string
			}
		}
		if err := json.Unmarshal(lines.Bytes(), &quake); err != nil {
			t.Fatal(err)
		}
		key, _ := json.Marshal(quake.Properties.Place)
		fmt.Fprintf(&body, `{"key":%s,"event_time":"%dms","value":%s}`+"\n", key, quake.Properties.Time, lines.Bytes())
		times = append(times, quake.Properties.Time)
	}

	a := start(t, proctest.Config{Nodes: 1}, `{"kind":"read-model","partitions":3}`).api(0)
	a.Append("t", body.String())
	check := func(held []plain.Record) {
		for _, stored := range times {
			for at := stored - 1; at <= stored+1; at++ {
				found := plain.As[struct {
					Partitions []struct{ Position uint64 }
				}](a.Do(fmt.Sprintf("GET /v1/topics/t/seek?by=event_time&consistency=local&time=%dms", at), ""))
				for p, got := range found.Partitions {
					i := slices.IndexFunc(held, func(r plain.Record) bool { return r.Partition == p && r.EventTime.UnixMilli() >= at })
					if i < 0 && got.Position != 0 || i >= 0 && got.Position != held[i].Position || len(found.Partitions) != 3 {
						t.Fatalf("seeking %d in partition %d gives %d, and a scan record %d of %d", at, p, got.Position, i, len(held))
					}
				}
			}
		}
	}
	check(a.All("t"))
	a.Do(compactT, "").OK()
	left := a.All("t")
	if len(times) != 1707 || len(left) == len(times) {
		t.Fatalf("compaction left %d of %d records", len(left), len(times))
	}
	check(left)
}

func TestAPausedConsumerGetsItsTombstoneAndACursorIsTold(t *testing.T) {
	a := start(t, proctest.Config{Nodes: 1}, readModel).api(0)
	a.Do("PUT "+group, `{"topics":["t"]}`).OK()
	a.Append("t", `{"key":"k","value":1}`)
	_, leases := poll(a, `"instance":"a"`)
	a.Do(commit, `{"checkpoints":`+leases+`}`).OK()
	a.Do("POST "+group+"/pause", "").OK()
	cursor := a.Page("t", "").Cursor

	a.Append("t", `{"key":"k","tombstone":true}`)
	a.Do(compactT, "").OK()
	if got := a.Page("t", "cursor="+cursor).Records; len(got) != 1 || !got[0].Tombstone {
		t.Fatalf("the cursor got %+v", got)
	}
	a.Do("POST "+group+"/resume", "").OK()
	page, leases := poll(a, `"instance":"a"`)
	if page.From != 1 || page.To != 2 {
		t.Fatalf("the consumer got %+v", page)
	}

	a.Do(commit, `{"checkpoints":`+leases+`}`).OK()
	a.Do(compactT, "").OK()
	a.Do("GET /v1/topics/t/records?cursor="+cursor, "").Refused(410, "history_missing")
}

func TestADeletedKeyStaysDeletedOnEveryNode(t *testing.T) {
	c := start(t, proctest.Config{}, readModel)
	leader := c.leader()
	down, a := (leader+1)%3, c.api(leader)
	a.Append("t", `{"key":"k","value":1} {"key":"kept","value":2}`)
	c.api(down).Insist("GET /v1/topics/t/latest?key=k", "").OK()
	c.Nodes[down].Kill()
	a.Append("t", `{"key":"k","tombstone":true}`)
	if got := plain.As[topicFigures](a.Insist(compactT, "")); got.Records != 1 {
		t.Fatalf("after compaction: %+v", got)
	}

	c.KillAll()
	testkit.Check(c.t, c.StartAll())
	testkit.Check(c.t, c.WaitReady())
	for c.leader() != down {
		c.api(down).Insist("POST /v1/cluster/transfer", `{"to":"`+c.Nodes[down].Name+`"}`).OK()
	}
	for _, a := range c.apis {
		a.Insist("GET /v1/topics/t/latest?key=k", "").Refused(404, "key_not_found")
		if got := a.All("t"); len(got) != 1 || got[0].Key != "kept" {
			t.Errorf("%s holds %+v", a.URL, got)
		}
	}
}

// tableBytes returns the size of the store's tables and blob files.
func tableBytes(n *proctest.Node) (total int64) {
	_ = filepath.WalkDir(n.Dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && store.IsDataFile(path) {
			if info, err := d.Info(); err == nil { // A file may go meanwhile.
				total += info.Size()
			}
		}
		return nil
	})
	return total
}

func TestDiskSpaceComesBack(t *testing.T) {
	const records, valueBytes = 4000, 2600
	for name, test := range map[string]struct {
		settings, request, body string
	}{
		"at once through compact":      {readModel, compactT, ""},
		"by itself under retention":    {"", "PUT /v1/topics/t", `{"retention":{"max_age":"1ms"}}`},
		"by itself when it is deleted": {"", "DELETE /v1/topics/t", ""},
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t, proctest.Config{Nodes: 1}, test.settings)
			for range records / 100 {
				var body strings.Builder
				for i := range 100 {
					fmt.Fprintf(&body, `{"key":"%d","value":"`, i%10)
					for range valueBytes / len(rand.Text()) {
						body.WriteString(rand.Text())
					}
					body.WriteString(`"}` + "\n")
				}
				c.api(0).Append("t", body.String())
			}
			node := c.Nodes[0]
			testkit.Check(c.t, node.Stop()) // Stopping writes the memtable out.
			testkit.Check(c.t, node.Start())
			full := tableBytes(node)
			if full < records*valueBytes/2 {
				t.Fatalf("the records take only %d bytes", full)
			}
			c.api(0).Insist(test.request, test.body).OK()
			if left := tableBytes(node); test.request == compactT && left >= full/10 {
				t.Fatalf("%d of %d bytes are left", left, full)
			}
			testkit.Eventually(t, "the space is back", func() bool { return tableBytes(node) < full/10 })
		})
	}
}
