package auth_test

import (
	"errors"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

// versionChange is a projection whose version 1 reads a.events, and serves while version 2
// replays b.events.
type versionChange struct {
	*node
	key api.ConsumerKey
	// old and next have the rights for one version each, and lease is one of old's.
	old, next wire.Backend
	lease     string
}

var firstVersion = api.ConsumerSettings{Topics: only("a.events"), Tables: only("table"), Version: 1}

func startVersionChange(t *testing.T) *versionChange {
	c := &versionChange{node: startNode(t), key: key(api.Projection, "p")}
	c.old, c.next = c.as(api.Rights{Admin: only("a.events", "table")}), c.as(api.Rights{Admin: only("b.events", "table")})
	c.declare(c.root, c.key, firstVersion, nil)
	_, err := c.embedded.Commit(t.Context(), api.Commit{Checkpoints: c.poll(c.key)})
	testkit.Check(t, err)
	c.append("a.events")
	c.declare(c.root, c.key, api.ConsumerSettings{Topics: only("b.events"), Version: 2}, nil)
	page, err := wire.Poll.Call(t.Context(), c.old, &wire.PollRequest{ConsumerKey: c.key, Instance: "i", Version: 1})
	testkit.Check(t, err)
	c.lease = page.Leases[0].Token
	return c
}

func TestAnOutgoingVersionsReportsNeedOnlyItsOwnRights(t *testing.T) {
	c := startVersionChange(t)
	for b, want := range map[wire.Backend]error{c.old: nil, c.next: api.ErrForbidden} {
		_, err := wire.PassOver.Call(t.Context(), b, &wire.PassOverRequest{ConsumerKey: c.key, Records: []wire.Unhandled{{Lease: c.lease, Positions: []api.Position{3}}}})
		c.want("pass over", err, want)
		_, err = wire.Consult.Call(t.Context(), b, &wire.ConsultRequest{ConsumerKey: c.key, Lease: c.lease, Topic: "table"})
		c.want("consult", err, want)
	}
	_, err := wire.PassOver.Call(t.Context(), c.root, &wire.PassOverRequest{ConsumerKey: c.key})
	c.want("no records", err, api.ErrInvalid)
}

func TestOneVersionsTokenLearnsNothingOfTheOthersTopics(t *testing.T) {
	c := startVersionChange(t)
	declared, err := wire.Declare.Call(t.Context(), c.old, &wire.DeclareRequest{ConsumerKey: c.key, ConsumerSettings: firstVersion})
	if err != nil || declared.Topics[0].Topic != "a.events" {
		t.Errorf("declare: %+v, %v", declared, err)
	}

	list, err := wire.ListInstances.Call(t.Context(), c.next, &wire.Empty{})
	if err != nil || len(list.Instances[0].Partitions) != 0 {
		t.Errorf("instances: %+v, %v", list, err)
	}

	_, err = wire.Poll.Call(t.Context(), c.next, &wire.PollRequest{ConsumerKey: c.key, Instance: "i", Version: 2})
	testkit.Check(t, err)
	failed, err := wire.Fail.Call(t.Context(), c.old, &wire.FailRequest{ConsumerKey: c.key, Lease: c.lease, Position: 3, Error: "no"})
	if !errors.Is(err, api.ErrForbidden) && (err != nil || failed.Leases[0].Topic != "a.events") {
		t.Errorf("the failure of an instance with a namesake: %+v, %v", failed, err)
	}
}

func TestAThirdVersionNeedsTheRightsOnBoth(t *testing.T) {
	c := startVersionChange(t)
	third := api.ConsumerSettings{Version: 3, ResetHook: new(true)} // It ends the outgoing version.
	c.declare(c.next, c.key, third, api.ErrForbidden)
	c.declare(c.next, c.key, api.ConsumerSettings{Version: 2}, nil)
	c.declare(c.as(api.Rights{Consume: only("a.*", "b.*"), Append: only("table")}), c.key, third, nil)
}
