package interop

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/proctest"
)

// knownDifferences has, for each step where logd means to differ from kfake, logd's error code.
var knownDifferences = map[string]string{
	// kfake checks no names.
	"create a topic with a bad name": "Topics0.ErrorCode=17",
	// kfake answers CORRUPT_MESSAGE, which clients retry.
	"produce half a batch": "Topics0.Partitions0.ErrorCode=87",
	// kfake answers GROUP_ID_NOT_FOUND to these two. logd answers as it would for an empty group.
	"the offsets of a missing group": "ErrorCode=0",
	"a heartbeat in a missing group": "ErrorCode=25",
}

func TestRepliesAreThoseOfKfake(t *testing.T) {
	t.Parallel()
	fake := testkit.Must(kfake.NewCluster(kfake.NumBrokers(1)))
	defer fake.Close()
	theirs := converse(t, fake.ListenAddrs()[0])
	ours := converse(t, proctest.Start(t, proctest.Config{Nodes: 1, Kafka: true}).KafkaAddrs()[0])
	for i, step := range ours {
		if known, ok := knownDifferences[step.name]; ok {
			if field, code, _ := strings.Cut(known, "="); step.fields[field] != code || theirs[i].fields[field] == code {
				t.Errorf("%s: %s is %s, and kfake's is %s", step.name, field, step.fields[field], theirs[i].fields[field])
			}
			continue
		}
		var differences, expected []string
		both := maps.Clone(step.fields)
		maps.Copy(both, theirs[i].fields)
		for _, field := range slices.Sorted(maps.Keys(both)) {
			if step.fields[field] != theirs[i].fields[field] {
				differences, expected = append(differences, field+"="+step.fields[field]), append(expected, field+"="+theirs[i].fields[field])
			}
		}
		if differences != nil {
			t.Errorf("%s:\n logd: %s\nkfake: %s", step.name, differences, expected)
		}
	}
	t.Logf("compared %d replies", len(ours))
}

// conversation sends requests exactly as they are given, and keeps the replies.
type conversation struct {
	t     *testing.T
	conn  net.Conn
	steps []step
}

// step is a reply, with the value of each field by its path.
type step struct {
	name   string
	fields map[string]string
}

func converse(t *testing.T, addr string) []step {
	conn := testkit.Must(net.Dial("tcp", addr))
	defer conn.Close()
	testkit.Check(t, conn.SetDeadline(time.Now().Add(testkit.Patience)))
	c := &conversation{t: t, conn: conn}
	c.topics()
	c.records()
	c.idempotence()
	c.groups()
	c.deletions()
	return c.steps
}

func (c *conversation) ask(name string, req kmsg.Request) kmsg.Response {
	c.t.Helper()
	var header struct{ Size, ID int32 }
	testkit.Must(c.conn.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, req, 0)))
	if err := binary.Read(c.conn, binary.BigEndian, &header); err != nil {
		c.t.Fatalf("%s: %v", name, err)
	}
	body, resp := make([]byte, header.Size-4), req.ResponseKind()
	testkit.Must(io.ReadFull(c.conn, body))
	testkit.Check(c.t, resp.ReadFrom(body))
	if metadata, ok := resp.(*kmsg.MetadataResponse); ok {
		for _, topic := range metadata.Topics { // kfake lists partitions in any order.
			slices.SortFunc(topic.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return int(a.Partition - b.Partition) })
		}
	}

	var tree any
	testkit.Check(c.t, json.Unmarshal(testkit.Must(json.Marshal(resp)), &tree))
	fields := map[string]string{}
	flatten(fields, "", tree)
	switch resp := resp.(type) {
	case *kmsg.FetchResponse:
		fields["Records"] = describeRecords(&resp.Topics[0].Partitions[0], req.(*kmsg.FetchRequest).Topics[0].Partitions[0].FetchOffset)
	case *kmsg.ProduceResponse:
		delete(fields, "Topics0.Partitions0.LogStartOffset") // logd does not look it up for a producer.
	}
	c.steps = append(c.steps, step{name, fields})
	return resp
}

// ownFields are those whose values each server chooses for itself. Batches are compared by their records.
var ownFields = strings.Fields(`ErrorMessage ClusterID ControllerID NodeID Host Port Rack ClientHost Leader Replicas ISR LeaderEpoch
	MemberID LeaderID ProducerID RecordBatches`)

// flatten keeps only the code of whatever was refused, and takes null for empty.
func flatten(fields map[string]string, path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		code, _ := value["ErrorCode"].(float64)
		for name, field := range value {
			if !slices.Contains(ownFields, name) && field != "" && (code == 0 || name == "ErrorCode") {
				flatten(fields, strings.TrimPrefix(path+"."+name, "."), field)
			}
		}
	case []any:
		for i, item := range value {
			flatten(fields, fmt.Sprint(path, i), item)
		}
	case nil:
	default:
		fields[path] = string(testkit.Must(json.Marshal(value)))
	}
}

func describeRecords(p *kmsg.FetchResponseTopicPartition, from int64) string {
	var text strings.Builder
	fetched, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: from}, p, kgo.DefaultDecompressor(), nil)
	for _, r := range fetched.Records {
		fmt.Fprintf(&text, "%d %d %#v %#v %#v;", r.Offset, r.Timestamp.UnixMilli(), r.Key, r.Value, r.Headers)
	}
	return text.String()
}

const firstTimestamp = 1_700_000_000_000

// batch encodes records, a second apart. A producer of -1 is not idempotent.
func batch(producer int64, epoch int16, sequence int32, records ...kmsg.Record) []byte {
	last := int32(len(records) - 1)
	b := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, NumRecords: last + 1, LastOffsetDelta: last, FirstTimestamp: firstTimestamp, MaxTimestamp: firstTimestamp + 1000*int64(last),
		ProducerID: producer, ProducerEpoch: epoch, FirstSequence: sequence,
	}
	for i, r := range records {
		r.OffsetDelta, r.TimestampDelta64 = int32(i), 1000*int64(i)
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		b.Records = r.AppendTo(b.Records)
	}
	b.Length = int32(len(b.AppendTo(nil)) - 12)
	b.CRC = int32(crc32.Checksum(b.AppendTo(nil)[21:], crc32.MakeTable(crc32.Castagnoli)))
	return b.AppendTo(nil)
}
