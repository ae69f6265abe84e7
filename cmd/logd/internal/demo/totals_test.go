package demo

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/logdtest"
)

func TestTheCheckFindsWhatIsLostDoubledOrOutOfOrder(t *testing.T) {
	c := logdtest.New(t)
	testkit.Must(c.DeclareTopic(t.Context(), table, api.TopicSettings{Kind: api.ReadModel}))
	var records []api.Draft
	for _, key := range []string{"exact", "doubled", "lost", "swapped"} {
		records = append(records, api.Draft{Key: key, Value: []byte("1")}, api.Draft{Key: key, Value: []byte("2")})
	}
	for key, applied := range map[string]string{"exact": "12", "doubled": "122", "swapped": "21", "invented": "1"} {
		var row tally
		for _, value := range []byte(applied) {
			row = row.plus([]byte{value})
		}
		value, _ := json.Marshal(row)
		testkit.Must(c.Append(t.Context(), table, api.Draft{Key: key, Value: value, JSON: true}))
	}
	want := []Total{{"doubled", 3, 2, false}, {"invented", 1, 0, false}, {"lost", 0, 2, false}, {"swapped", 2, 2, false}, {"exact", 2, 2, true}}
	if got, err := check(t.Context(), c, records); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}
