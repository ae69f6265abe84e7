package access_test

import (
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/access"
)

func TestAScopeMustCoverEveryTopicAndTable(t *testing.T) {
	scope := access.Scope{Topics: []string{"a.*", "b"}, Tables: []string{"t"}}
	for _, c := range []struct {
		topics, tables []string
		want           bool
	}{
		{[]string{"a.", "a.x", "b"}, []string{"t"}, true},
		{[]string{"a.x", "a"}, nil, false},
		{[]string{"bb"}, nil, false},
		{[]string{"t"}, nil, false},
		{[]string{"b"}, []string{"t", "b"}, false},
	} {
		if got := scope.Allows(&api.ConsumerSettings{Topics: c.topics, Tables: c.tables}); got != c.want {
			t.Errorf("topics %q and tables %q: got %v", c.topics, c.tables, got)
		}
	}
}
