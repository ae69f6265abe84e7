package cluster

import (
	"testing"

	"github.com/logd/logd/api"
)

func TestAMemberIsCalledNewerOnlyWhileAnotherIsOlder(t *testing.T) {
	for other, want := range map[int]string{1: "up, and newer than the rest", 2: "up"} {
		s := api.ClusterStatus{FeatureVersion: 1, Members: []api.MemberStatus{{FeatureVersion: 2}, {FeatureVersion: other}}}
		if got := memberState(s.Members[0], s); got != want {
			t.Errorf("beside a member of version %d: got %q, want %q", other, got, want)
		}
	}
}
