package encoded_test

import (
	"bytes"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/testkit"
)

func fullCommit() *api.Commit {
	return &api.Commit{
		IdempotencyKey: "key",
		Records: []api.Draft{
			{Topic: "a", Key: "k", Type: "t", Tags: []string{"y", "x"}, Headers: map[string]string{"h": "v", "g": ""}, EventTime: time.Unix(-5, 6).UTC(), Value: []byte(`[1]`), JSON: true},
			{Topic: "a", Key: "k", Tombstone: true},
			{Topic: "b", Partition: new(0), Value: []byte{0}},
		},
		Conditions:  []api.Condition{{Topic: "a", Tags: []string{"x"}, Types: []string{"t"}, After: 4}},
		Checkpoints: []api.Lease{{Token: "l", From: 1, To: 2}},
		Acks:        []string{"r"},
	}
}

func batchOf(commits ...*api.Commit) (b encoded.Batch) {
	for _, c := range commits {
		b.Add(c)
	}
	return b
}

func TestACommitSurvivesARoundTrip(t *testing.T) {
	var got api.Commit
	testkit.Check(t, batchOf(fullCommit()).Each(func(c *encoded.ParsedCommit) error {
		got = api.Commit{IdempotencyKey: string(c.IdempotencyKey), Conditions: c.Conditions, Checkpoints: c.Checkpoints, Acks: c.Acks}
		for _, p := range c.Records {
			r := (&encoded.Record{Body: p.Body}).Decode()
			d := api.Draft{Topic: p.Topic, Key: r.Key, Type: r.Type, Tags: r.Tags, Headers: r.Headers, EventTime: r.EventTime, Value: r.Value, JSON: r.JSON, Tombstone: r.Tombstone}
			if p.Partition >= 0 {
				d.Partition = &p.Partition
			}
			got.Records = append(got.Records, d)
		}
		return nil
	}))
	if !reflect.DeepEqual(&got, fullCommit()) {
		t.Errorf("got  %+v\nwant %+v", got, fullCommit())
	}
}

func TestJoiningAndCopyingCommitsKeepsTheirBytes(t *testing.T) {
	plain := &api.Commit{Records: []api.Draft{{Topic: "c"}}}
	want := batchOf(plain, fullCommit())
	var copied encoded.Batch
	testkit.Check(t, want.Each(func(c *encoded.ParsedCommit) error {
		copied.AddParsed(c)
		return nil
	}))
	joined := encoded.JoinBatches([]encoded.Batch{batchOf(plain), batchOf(fullCommit())})
	if !bytes.Equal(joined.Data, want.Data) || !bytes.Equal(copied.Data, want.Data) {
		t.Errorf("joined %q\ncopied %q\nwant   %q", joined.Data, copied.Data, want.Data)
	}
	if !want.HasKeys() || batchOf(plain).HasKeys() {
		t.Errorf("HasKeys is %v with a key in the second commit, and %v with none", want.HasKeys(), batchOf(plain).HasKeys())
	}
}

func TestEveryTruncatedBatchIsRefused(t *testing.T) {
	data := batchOf(fullCommit()).Data
	for n := range len(data) {
		testkit.WantCode(t, encoded.Batch{Data: data[:n]}.Check(), api.ErrInvalid)
	}
}

func TestCheckCommitNamesTheItemAndTheCause(t *testing.T) {
	testkit.Check(t, encoded.CheckCommit(fullCommit()))
	for want, damage := range map[string]func(*api.Commit){
		"records: the commit is empty":          func(c *api.Commit) { *c = api.Commit{} },
		"records[2].topic: ":                    func(c *api.Commit) { c.Records[2].Topic = "-" },
		"records[2].partition: -1 is not":       func(c *api.Commit) { c.Records[2].Partition = new(-1) },
		"not those of header_list":              func(c *api.Commit) { c.Records[0].HeaderList = []api.Header{{Name: "other", Value: []byte("v")}} },
		"records[1].header_list: 16385 is over": func(c *api.Commit) { c.Records[1].HeaderList = make([]api.Header, 20_000) },
		"records[1].value: a tombstone has no":  func(c *api.Commit) { c.Records[1].Value = []byte("x") },
		"records[0].event_time: ":               func(c *api.Commit) { c.Records[0].EventTime = time.Date(10_000, 1, 1, 0, 0, 0, 0, time.UTC) },
		"records[0].headers: ":                  func(c *api.Commit) { c.Records[0].Headers["h"] = "\xff" },
		"as JSON, but is empty":                 func(c *api.Commit) { c.Records[0].Value = nil },
		"as JSON, but goes on":                  func(c *api.Commit) { c.Records[0].Value = []byte("1 2") },
		"1001 is over the limit of 1000 levels": func(c *api.Commit) { c.Records[0].Value = []byte(strings.Repeat("[", 1001)) },
		"conditions[0].tags: a condition has a": func(c *api.Commit) { c.Conditions[0].Key = "k" },
		"checkpoints[0].to: 0 is below from":    func(c *api.Commit) { c.Checkpoints[0].To = 0 },
	} {
		c := fullCommit()
		damage(c)
		testkit.WantText(t, encoded.CheckCommit(c), want)
	}
}

func TestBracketsInAStringAreNotNesting(t *testing.T) {
	c := fullCommit()
	c.Records[0].Value = []byte(`"\"` + strings.Repeat("[", 2*api.MaxJSONDepth) + `"`)
	testkit.Check(t, encoded.CheckCommit(c))
}

func TestEncodeCommitLeavesCheckingJSONToTheNode(t *testing.T) {
	c := fullCommit()
	c.Records[0].Value = []byte("{")
	testkit.WantCode(t, testkit.Must(encoded.EncodeCommit(nil, c)).Check(), api.ErrInvalid)
}
