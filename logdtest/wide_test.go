package logdtest_test

import (
	"context"
	"errors"
	"reflect"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/logdtest"
)

func TestAProjectionKeepsWideKeysAndHeadersApart(t *testing.T) {
	c, ctx := logdtest.NewCluster(t, "in", "out").Client(), t.Context()
	keys := []string{api.EmptyKey, "\x00", "\ufffd", "\xfe", "\xff"}
	headers := []api.Header{{Name: "b", Value: []byte("text")}, {Name: "a"}, {Name: "a", Value: []byte{}}}
	counts := client.NewTable[int](c, "counts")
	projection := client.Project(c, "counts", client.Tables(counts), client.ConsumerConfig{Topics: []string{"in"}},
		client.OnRecord(func(ctx context.Context, tx *client.Tx, m client.Message) error {
			return errors.Join(
				counts.In(tx).Update(ctx, m.Key, func(n int) int { return n + 1 }),
				tx.Append("out", api.Draft{Key: m.Key, Partition: &m.Partition, Headers: m.Headers, HeaderList: m.HeaderList}))
		}))
	for partition := range 2 {
		for _, key := range keys {
			testkit.Must(c.Append(ctx, "in", api.Draft{Key: key, Partition: &partition, HeaderList: headers}))
		}
		logdtest.Drain(t, c, projection)
	}

	for _, key := range keys {
		if n, _, err := counts.Get(ctx, key); n != 2 || err != nil {
			t.Errorf("key %q was counted %d times: %v", key, n, err)
		}
		r := testkit.Must(c.Latest(ctx, "out", key))
		if r.Key != key || r.Partition != 1 || !reflect.DeepEqual(r.HeaderList, headers) || !reflect.DeepEqual(r.Headers, map[string]string{"b": "text"}) {
			t.Errorf("the copy of key %q is %+v", key, r)
		}
		_, err := c.Commit(ctx, api.Commit{Conditions: []api.Condition{{Topic: "out", Key: key}}})
		if refusal, ok := errors.AsType[*api.Error](err); !ok || refusal.Key != key || refusal.Condition.Key != key {
			t.Errorf("a condition on key %q gave %#v", key, err)
		}
	}
}
