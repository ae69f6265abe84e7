package replica

import (
	"testing"

	"github.com/go-json-experiment/json/v1"

	"github.com/logd/logd/internal/cluster/datadir"
	"github.com/logd/logd/internal/cluster/logstore"
	"github.com/logd/logd/internal/cluster/peer"
	"github.com/logd/logd/internal/cluster/transport"
	"github.com/logd/logd/internal/testkit"
)

// Other versions of logd read these, and would silently ignore a field with another name.
func TestStoredAndSentJSONKeepsItsFieldNames(t *testing.T) {
	for want, value := range map[string]any{
		`{"Op":"","ID":"","From":""}`: adminRequest{},
		`{"Joined":false}`:            joinRequest{},
		`{"Clock":0,"Applied":0,"LowDisk":"","Acknowledged":0,"Held":""}`:                transport.Report{},
		`{"cluster":"","id":"","name":"","address":"","run":"","format":0,"features":0}`: peer.Identity{},

		`{"Term":0,"CommitIndex":0,"AppliedIndex":0,"SnapshotIndex":0,"LogBytes":0,"DiskFreeBytes":0,"DiskTotalBytes":0,"LowDisk":false,` +
			`"SnapshotReceivedBytes":0,"SnapshotTotalBytes":0,"Format":0,"Features":0,"LeaderAddress":"",` +
			`"Log":{"Term":0,"LastLogIndex":0,"LastLogTerm":0}}`: nodeStatus{Log: new(transport.LogPosition)},

		`{"format":0,"cluster_id":"","node_id":"","name":"","joined":false,"raft_log":"","log":0,` +
			`"log_born":1,"copied":true}`: datadir.Identity{LogCreated: 1, Copied: true},

		`{"node":"","term":0,"vote_term":0,"vote":null,"snapshot":{"store":0,"index":0,"term":0,"configuration":null,` +
			`"configuration_index":0,"installed":false},"purge":{"through":1,"noted":2,"swept":3},"held":{"a":4}}`: logstore.State{
			Purge: logstore.Purge{Through: 1, Scheduled: 2, LastFull: 3}, Acknowledged: map[string]uint64{"a": 4},
		},
	} {
		if got := string(testkit.Must(json.Marshal(value))); got != want {
			t.Errorf("%T is\n%s\nnot\n%s", value, got, want)
		}
	}
}
