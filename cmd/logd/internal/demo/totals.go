package demo

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
)

const (
	topic          = "events"
	partitionCount = 8
	projection     = "count"
	table          = "totals"
	// leaseTTL is how long the killed instance's partitions go without an owner.
	leaseTTL = 2 * time.Second
)

// tally is a key's row. Its checksum runs over the key's values in order, so a
// lost record and a doubled one do not cancel out.
type tally struct {
	Count    int    `json:"count"`
	Checksum uint32 `json:"checksum"`
}

func (t tally) plus(value []byte) tally {
	return tally{t.Count + 1, crc32.Update(t.Checksum, crc32.IEEETable, value)}
}

// RunInstance runs one instance of the demo's projection, until ctx ends.
func RunInstance(ctx context.Context, addrs []string) error {
	c, err := client.Connect(client.Config{Addrs: addrs})
	if err != nil {
		return err
	}
	defer c.Close()
	totals := client.NewTable[tally](c, table)
	return client.Run(ctx, client.Project(c, projection, client.Tables(totals),
		client.ConsumerConfig{Topics: []string{topic}, LeaseTTL: leaseTTL},
		client.OnRecord(func(ctx context.Context, tx *client.Tx, m client.Message) error {
			return totals.In(tx).Update(ctx, m.Key, func(t tally) tally { return t.plus(m.Value) })
		})))
}

// Total compares a key's row in the table with the count from the input.
type Total struct {
	Key      string `json:"key"`
	Count    int    `json:"count"`
	Expected int    `json:"expected"`
	// Matches is true if the row reflects each of the key's records once, and in order.
	Matches bool `json:"matches"`
}

// check reads the table and compares it with the records. The totals that differ
// come first, and then the largest.
func check(ctx context.Context, c *client.Client, records []api.Draft) ([]Total, error) {
	type pair struct{ got, want tally }
	pairs := map[string]pair{}
	for _, r := range records {
		pairs[r.Key] = pair{want: pairs[r.Key].want.plus(r.Value)}
	}
	for row, err := range client.NewTable[tally](c, table).List(ctx, "") {
		if err != nil {
			return nil, fmt.Errorf("read the table: %w", err)
		}
		pairs[row.Key] = pair{row.Value, pairs[row.Key].want}
	}
	var wrong, right []Total
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		if p := pairs[key]; p.got == p.want {
			right = append(right, Total{key, p.got.Count, p.want.Count, true})
		} else {
			wrong = append(wrong, Total{key, p.got.Count, p.want.Count, false})
		}
	}
	slices.SortStableFunc(right, func(a, b Total) int { return cmp.Compare(b.Count, a.Count) })
	return append(wrong, right...), nil
}
