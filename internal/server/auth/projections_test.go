package auth_test

import (
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

// The report would say whether the topic exists, and whether it keeps all its records.
func TestAHandlerReportsOnlyReadsThatItsTokenMayMake(t *testing.T) {
	n := startNode(t)
	b, p := n.as(api.Rights{Consume: only("a.*")}), key(api.Projection, "p")
	n.declare(b, p, api.ConsumerSettings{Topics: only("a.events")}, nil)
	lease := n.poll(p)[0].Token
	for topic, want := range map[string]error{"a.events": nil, "": nil, "b.events": api.ErrForbidden, "b.missing": api.ErrForbidden} {
		_, err := wire.Consult.Call(t.Context(), b, &wire.ConsultRequest{ConsumerKey: p, Lease: lease, Topic: topic, Past: true})
		n.want("consult "+topic, err, want)
	}
}

func TestAWaitGivesOnlyTheCheckpointsOfTopicsThatItsTokenReads(t *testing.T) {
	n := startNode(t)
	p := key(api.Projection, "p")
	n.declare(n.root, p, api.ConsumerSettings{Topics: only("a.events", "b.events")}, nil)
	_, err := n.embedded.Commit(t.Context(), api.Commit{Checkpoints: n.poll(p)})
	testkit.Check(t, err)
	reply, err := wire.Wait.Call(t.Context(), n.as(api.Rights{Read: only("a.*")}), &wire.WaitRequest{ConsumerKey: p, Checkpoints: true})
	testkit.Check(t, err)
	if rows := reply.Checkpoints.Rows; len(rows) != 1 || rows[0].Topic != "a.events" {
		t.Errorf("got %+v", rows)
	}
}
