package metrics

import (
	"bytes"
	"context"
	"errors"
	"io"
	"runtime/pprof"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/server/engine"
	"github.com/logd/logd/internal/testkit"
)

// open returns the monitor of a node whose topic "t" has three records.
func open(t *testing.T) *Monitor {
	e := testkit.Must(engine.Open(t.Context(), replica.Config{Dir: t.TempDir(), ReserveBytes: -1}))
	t.Cleanup(func() { testkit.Check(t, e.Close()) })
	m := New(e)
	testkit.Must(wire.PutTopic.Call(t.Context(), m, &wire.PutTopicRequest{Topic: "t", TopicSettings: api.TopicSettings{Partitions: 1}}))
	var batch encoded.Batch
	batch.Add(&api.Commit{Records: []api.Draft{{Topic: "t"}, {Topic: "t"}, {Topic: "t"}}})
	testkit.Must(wire.Commit.Call(t.Context(), m, &batch))
	return m
}

// wantSamples scrapes m, and checks that it has each of the lines.
func wantSamples(t *testing.T, m *Monitor, lines ...string) (text string) {
	t.Helper()
	var out strings.Builder
	testkit.Check(t, m.Download(t.Context(), wire.Request{Op: wire.Metrics.Op, In: &wire.Empty{}}, &out))
	for _, line := range lines {
		if !strings.Contains(out.String(), "\nlogd_"+line+"\n") {
			t.Errorf("no sample logd_%s", line)
		}
	}
	if t.Failed() {
		t.Log(out.String())
	}
	return out.String()
}

func TestRequestsAreCountedByOperationAndCode(t *testing.T) {
	m := open(t)
	_, err := wire.GetTopic.Call(t.Context(), m, &wire.TopicRequest{Topic: "missing"})
	testkit.WantCode(t, err, api.ErrTopicNotFound)
	_, err = wire.Commit.Call(t.Context(), m, &encoded.Batch{})
	testkit.WantCode(t, err, api.ErrInvalid)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := m.Download(cancelled, wire.Request{Op: wire.Metrics.Op}, io.Discard); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled scrape: %v", err)
	}
	m.Refused(api.ErrForbidden)

	wantSamples(t, m,
		`requests_total{code="ok",operation="`+wire.Commit.Name+`"} 1`,
		`requests_total{code="invalid",operation="`+wire.Commit.Name+`"} 1`,
		`requests_total{code="topic_not_found",operation="`+wire.GetTopic.Name+`"} 1`,
		`requests_total{code="interrupted",operation="`+wire.Metrics.Name+`"} 1`,
		`http_refusals_total{code="forbidden"} 1`,
		`commit_duration_seconds_count 1`, // The refused commit is not timed.
	)
}

func TestGaugesFollowTheNodeItsTopicsAndItsConsumers(t *testing.T) {
	m := open(t)
	m.WatchCertificate(func() time.Time { return time.Unix(1000, 0) })
	queue, group := api.ConsumerKey{Type: api.Queue, Name: "q"}, api.ConsumerKey{Type: api.Group, Name: "g"}
	for _, key := range []api.ConsumerKey{queue, group} {
		testkit.Must(wire.Declare.Call(t.Context(), m, &wire.DeclareRequest{ConsumerKey: key, ConsumerSettings: api.ConsumerSettings{Topics: []string{"t"}, Start: api.Earliest()}}))
	}
	testkit.Must(wire.Receive.Call(t.Context(), m, &wire.ReceiveRequest{ConsumerKey: queue, Limit: 2}))
	testkit.Must(wire.Reset.Call(t.Context(), m, &wire.ResetRequest{ConsumerKey: group, Reset: api.Reset{To: api.After(1)}}))
	testkit.Must(wire.Pause.Call(t.Context(), m, &wire.PauseRequest{ConsumerKey: group}))
	wantSamples(t, m,
		`is_leader 1`, `head_position 3`, `topic_records{topic="t"} 3`, `peer_certificate_expiry_timestamp_seconds 1000`,
		`queue_in_flight_records{name="q"} 2`,
		`consumer_state{name="g",state="PAUSED",type="group"} 1`,
		`consumer_state{name="g",state="RUNNING",type="group"} 0`,
		`consumer_pending_records{name="g",topic="t",type="group"} 2`,
		`consumer_undelivered_records{cause="reset",name="g",type="group"} 1`,
	)

	testkit.Must(wire.DeleteConsumer.Call(t.Context(), m, &group))
	if text := wantSamples(t, m); strings.Contains(text, `name="g"`) {
		t.Error("a deleted consumer still has series")
	}
}

func TestAProfileIsTextOrProtobuf(t *testing.T) {
	var text, binary bytes.Buffer
	testkit.Check(t, profile(t.Context(), &wire.ProfileRequest{Profile: "goroutine", Debug: 1}, &text))
	testkit.WantText(t, text.String(), t.Name())
	testkit.Check(t, profile(t.Context(), &wire.ProfileRequest{Profile: "heap"}, &binary))
	if !bytes.HasPrefix(binary.Bytes(), []byte{0x1f, 0x8b}) {
		t.Errorf("the heap profile is not gzip: %.20q", binary.Bytes())
	}
}

func TestBadProfileRequestsAreRefused(t *testing.T) {
	for req, code := range map[wire.ProfileRequest]api.Code{
		{Profile: "nothing"}:                              api.ErrInvalid,
		{Profile: "heap", Seconds: 1}:                     api.ErrInvalid,
		{Profile: cpuProfile, Seconds: maxCPUSeconds + 1}: api.ErrTooLarge,
	} {
		testkit.WantCode(t, profile(t.Context(), &req, io.Discard), code)
	}
}

func TestOneCPUProfileRunsAtATimeAndEndsWithItsRequest(t *testing.T) {
	req := &wire.ProfileRequest{Profile: cpuProfile}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := profile(cancelled, req, io.Discard); !errors.Is(err, context.Canceled) {
		t.Fatalf("a cancelled profile: %v", err)
	}
	testkit.Check(t, pprof.StartCPUProfile(io.Discard))
	defer pprof.StopCPUProfile()
	testkit.WantCode(t, profile(t.Context(), req, io.Discard), api.ErrOverloaded)
}
