package membership

import (
	"reflect"
	"slices"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/peer"
)

var (
	first  = peer.Identity{ID: "a", Name: "n1", Address: "one:1"}
	second = peer.Identity{ID: "b", Name: "n2", Address: "two:2"}
)

func TestMembersSurviveRaftsEncoding(t *testing.T) {
	c := Initial(second, first)
	c.Servers = append(c.Servers, raft.Server{Suffrage: raft.Nonvoter, ID: "c", Address: RaftAddress(peer.Identity{Name: "n3"})})
	want := List{{"n1", "a", "one:1", true}, {"n2", "b", "two:2", true}, {"n3", "c", "", false}}
	got := Decode(raft.EncodeConfiguration(c))
	if !reflect.DeepEqual(got.Voters().Without("a"), want[1:2]) || !slices.Equal(got, want) || Decode(nil) != nil {
		t.Fatalf("got %+v", got)
	}
}

func TestANodeConflictsWithAnotherMemberOfItsNameOrAddress(t *testing.T) {
	members := FromRaft(Initial(first, second))
	for node, want := range map[peer.Identity]string{
		first: "",
		{ID: "new", Name: "n3", Address: "three:3"}: "",
		{ID: "new", Name: "n1", Address: "three:3"}: "a",
		{ID: "new", Name: "n3", Address: "two:2"}:   "b",
	} {
		if got, ok := members.Conflict(node); got.ID != want || ok != (want != "") {
			t.Errorf("%+v conflicts with %+v", node, got)
		}
	}
}

func TestTheClusterIDDependsOnlyOnTheFounders(t *testing.T) {
	id := func(founders ...peer.Identity) string { return ClusterID(Initial(founders...)) }
	moved := first
	moved.Address = "elsewhere:1"
	if id(first, second) != id(second, first) || id(first) != id(moved) {
		t.Error("the same founders made different clusters")
	}
	if id(first, second) == id(moved, second) || id(first) == id(second) {
		t.Error("different founders made the same cluster")
	}
	// Every version must compute the same ID, or a mixed cluster could not be created.
	if got := id(first, second); got != "6a1b3946ded1ab2e022d7b2626099590" {
		t.Errorf("the ID is %s", got)
	}
}
