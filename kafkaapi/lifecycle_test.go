package kafkaapi_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/server/engine"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/kafkaapi"
)

func TestARestoredGroupHasItsOffsetsAndNoMembers(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.declare("t", api.TopicSettings{Partitions: 1})
	n.append("t", make([]api.Draft, 3)...)
	m := newMember(dial(t, n.KafkaAddr()), "g", "t")
	m.enter()
	wantGroupCode(t, m.commit(2, "kept"), nil)
	var backup bytes.Buffer
	testkit.Check(t, n.Client().Backup(t.Context(), &backup))
	dir := t.TempDir()
	testkit.Must(engine.Restore(t.Context(), &backup, replica.Config{Dir: dir}))

	m.rawConn = dial(t, startNode(t, func(cfg *logd.Config) { cfg.Dir = dir }).KafkaAddr())
	wantGroupCode(t, m.commit(3, ""), kerr.UnknownMemberID)
	if got := m.committed(); got.Offset != 2 || *got.Metadata != "kept" {
		t.Errorf("got %+v", got)
	}
	m.id = ""
	m.enter()
	ask[*kmsg.ProduceResponse](m.rawConn, produceTo("t", 0, recordBatch(nil, "new")))
	// Positions jump at a restore, and offsets do not.
	if records, next := decodeFetched(t, &ask[*kmsg.FetchResponse](m.rawConn, fetchFrom("t", 2)).Topics[0].Partitions[0], 2); len(records) != 2 || next != 4 {
		t.Errorf("got %d records, up to offset %d", len(records), next)
	}
}

func TestArchivedHistoryIsFetchedAndItsAbsenceStopsNoOtherPartition(t *testing.T) {
	t.Parallel()
	archive := t.TempDir()
	n := startNode(t, func(cfg *logd.Config) { cfg.Archive = "file://" + archive })
	n.declare("local", api.TopicSettings{Partitions: 1})
	n.append("local", api.Draft{})
	valueOf := func(topic string, offset int64) []byte { return bytes.Repeat(fmt.Append(nil, topic, offset), 60_000) }
	const each = 10
	topics, req := []string{"a", "b", "c", "d", "e", "f"}, fetchFrom("local", 0)
	for _, topic := range topics {
		n.declare(topic, api.TopicSettings{Partitions: 1})
		for offset := range int64(each) {
			n.append(topic, api.Draft{Value: valueOf(topic, offset), Headers: map[string]string{"h": topic}, EventTime: time.UnixMilli(offset)})
		}
		n.declare(topic, api.TopicSettings{Retention: api.Retention{LocalMaxBytes: new(int64(1))}})
		req.Topics = append(req.Topics, fetchFrom(topic, 0).Topics...)
	}
	for _, topic := range topics {
		testkit.Eventually(t, "its records are archived", func() bool {
			return testkit.Must(n.Client().Topic(t.Context(), topic)).Cold.Records == each
		})
	}

	segments := testkit.Must(filepath.Glob(filepath.Join(archive, "*", "cold")))[0]
	testkit.Check(t, os.Rename(segments, segments+"-away"))
	c := dial(t, n.KafkaAddr())
	got := ask[*kmsg.FetchResponse](c, req).Topics
	wantGroupCode(t, got[1].Partitions[0].ErrorCode, kerr.KafkaStorageError) // Clients retry this, and reset no offset.
	if records, _ := decodeFetched(t, &got[0].Partitions[0], 0); len(records) != 1 {
		t.Errorf("got %d local records", len(records))
	}
	if found := c.offsetAt("a", 0, 3); found.Offset != 3 || found.Timestamp != 3 || c.offsetAt("a", 0, -2).Offset != 0 {
		t.Errorf("got %+v for a time", found)
	}

	testkit.Check(t, os.Rename(segments+"-away", segments))
	next := map[string]int64{}
	for _, r := range pollRecords(t, n.kafka(kgo.ConsumeTopics(topics...)), each*len(topics)) {
		if r.Offset != next[r.Topic] || !bytes.Equal(r.Value, valueOf(r.Topic, r.Offset)) || !reflect.DeepEqual(r.Headers, headers("h", r.Topic)) {
			t.Fatalf("offset %d of %s is %.20q with %v, after %d others", r.Offset, r.Topic, r.Value, r.Headers, next[r.Topic])
		}
		next[r.Topic]++
	}
}

// panicking is a backend with a fault in its commits.
type panicking struct{ wire.Backend }

func (b panicking) Call(ctx context.Context, req wire.Request) (any, error) {
	if req.Op == wire.Commit.Op {
		panic("a fault")
	}
	return b.Backend.Call(ctx, req)
}

func TestAPanicEndsOnlyItsConnectionAndAcknowledgesNothing(t *testing.T) {
	t.Parallel()
	e := testkit.Must(engine.Open(t.Context(), replica.Config{Dir: t.TempDir(), ReserveBytes: -1}))
	defer func() { testkit.Check(t, e.Close()) }()
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer kafkaapi.Serve(listener, panicking{e}, kafkaapi.Config{}).Close()
	c := dial(t, listener.Addr().String())
	c.send(produceTo("t", 0, recordBatch(nil, "a")))
	c.wantClosed()
	wantGroupCode(t, dial(t, listener.Addr().String()).offsetAt("t", 0, -1).ErrorCode, kerr.UnknownTopicOrPartition)
}
