//go:build !race

package contract

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/log"
)

// This is the part of the script that needs an archive. The recorder does the leader's work itself,
// so that no entry depends on timing.

// sampleArchive is the directory of a sample that has its archive, or only the segments of that.
const sampleArchive = "archive"

// toCool leaves a topic for [recorder.cool], and a job of it that a worker has.
func (r *recorder) toCool(round string) {
	topic, q := "/v1/topics/"+round+"-cold", "/v1/consumers/queue/"+round+"-cold"
	r.do("PUT "+topic, `{"partitions":1}`)
	r.do("POST "+topic+"/records", fiveRecords)
	r.do("PUT "+q, `{"topics":["`+round+`-cold"],"start":"earliest","max_attempts":1,"ack_timeout":"1d"}`)
	r.kept[round+" cold job"] = text(r.do("POST "+q+"/receive", `{"limit":1}`), "deliveries.0.receipt")
}

// cool leaves stubs, a segment that waits to be rewritten, and a dead letter of a cold record. In the
// first round, that still lacks its body.
func (r *recorder) cool(cfg replica.Config, round string) {
	var machine fsm.Machine
	defer machine.Close()
	node := testkit.Must(replica.Open(r.t.Context(), cfg, &machine))
	defer func() { testkit.MustSucceed(node.Close()) }()
	propose := func(command []byte, err error) {
		result, _, err := node.Propose(r.t.Context(), testkit.Must(command, err))
		if testkit.MustSucceed(err); result[0] != 0 {
			r.t.Fatalf("command %d was refused: %q", command[0], result)
		}
	}
	propose(fsm.Tick.Encode(&command.None{}, command.RequestID{})) // The log is applied after this.

	name := round + "-cold"
	var topic log.Topic
	var segment *log.SegmentDraft
	var first api.Position
	var body []byte
	testkit.MustSucceed(machine.Read(func(v *fsm.View) error {
		topic = *v.Named(name)
		topic.LocalMaxBytes = 1
		segment = v.DueSegments(&topic, v.Timeline, 1)[0]
		rec, _ := v.First(log.Range{Topic: &topic, Through: log.End})
		first, body = rec.Position, slices.Clone(rec.Body)
		return nil
	}))
	segment.Object = "sample/cold/segment/" + round
	r.segments[segment.Object] = testkit.Must(segment.Encode())
	put := fsm.SegmentCommand(topic.ID, segment.Segment)
	put.Term, _ = node.LeaderTerm()
	put.Archive = "file:///archive"
	propose(fsm.MarkArchived.Encode(&command.MarkArchived{Term: put.Term, Folder: "sample"}, command.RequestID{})) // So the erasure is kept for the archive.
	propose(fsm.PutSegment.Encode(put, command.RequestID{}))
	propose(fsm.Erase.Encode(&command.Erase{Topic: name, Key: []byte("c"), Work: 100}, command.RequestID{}))
	queue := api.ConsumerKey{Type: api.Queue, Name: name}
	propose(fsm.Nack.Encode(&command.Nack{ConsumerKey: queue, Receipts: []string{r.kept[round+" cold job"]}, Error: "no"}, command.RequestID{}))
	if round == rounds[0] {
		return
	}
	fill := &command.FillCopies{Topic: uint64(topic.ID)}
	testkit.MustSucceed(machine.Read(func(v *fsm.View) error {
		c, _ := v.Consumers.Find(queue)
		fill.Copies = []command.FilledCopy{{Consumer: uint64(c.ID), Position: first, Body: body}}
		return nil
	}))
	propose(fsm.FillCopies.Encode(fill, command.RequestID{}))
}

func (r *recorder) writeSegments(dir string) {
	for key, object := range r.segments {
		path := filepath.Join(dir, sampleArchive, key)
		testkit.MustSucceed(os.MkdirAll(filepath.Dir(path), 0o755))
		testkit.MustSucceed(os.WriteFile(path, object, 0o644))
	}
}

func TestEverySampleReadsItsColdRecords(t *testing.T) {
	eachSample(t, func(t *testing.T, release, _, dir string) {
		if filepath.Base(release) == "format-1" || isBackup(dir) {
			return
		}
		node, _ := serve(t, logd.Config{Dir: filepath.Join(dir, sampleData), Archive: "file://" + filepath.Join(dir, sampleArchive)})
		for _, round := range rounds {
			var values []string
			for _, rec := range testkit.Must(node.Client().Page(t.Context(), client.Query{Topic: round + "-cold"})).Records {
				values = append(values, string(rec.Value))
			}
			for dead, err := range node.Client().Consumer(api.Queue, round+"-cold").DeadLetters(t.Context()) {
				values = append(values, string(testkit.Must(dead, err).Record.Value))
			}
			if want := []string{"1", "\x00\xff", "null", "4", "", "1"}; !slices.Equal(values, want) {
				t.Errorf("the records and the dead letter of round %s are %q, want %q", round, values, want)
			}
		}
	})
}
