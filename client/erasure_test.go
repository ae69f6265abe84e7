package client_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
)

func ExampleClient_Erase() {
	ctx, c, closeNode := open("accounts")
	defer closeNode()
	_, err := c.Append(ctx, "accounts",
		client.NewEvent("ada", Deposited{500}),
		client.NewEvent("bob", Deposited{300}),
		client.NewEvent("ada", Withdrawn{200}))
	check(err)

	erased, err := c.Erase(ctx, "accounts", "ada", client.EraseOptions{Wait: 10 * time.Minute})
	check(err)
	fmt.Println(erased.Records, "erased")
	for r, err := range c.Read(ctx, client.Query{Topic: "accounts"}) {
		check(err)
		fmt.Println(r.Position, r.Key, r.Type, r.IsErasure())
	}
	// Output:
	// 2 erased
	// 2 bob deposited false
	// 4 ada logd.erased true
}

func TestAnyKeyCanBeErasedButNoneIsRefused(t *testing.T) {
	both(t, func(e *env) {
		topic, keys := e.topic("t", 2), []string{"ada", "\xff\x00", api.EmptyKey}
		for _, key := range keys {
			e.append(topic, api.Draft{Key: key}, api.Draft{Key: key}, api.Draft{})
		}
		e.is(errOf(e.c.Erase(e.ctx, topic, "", client.EraseOptions{})), api.ErrInvalid)
		e.is(errOf(e.c.Erase(e.ctx, topic, "ada", client.EraseOptions{Wait: 2 * api.MaxErasureWait})), api.ErrTooLarge)
		e.is(errOf(e.c.Erase(e.ctx, e.name("none"), "ada", client.EraseOptions{})), api.ErrTopicNotFound)
		for _, key := range keys {
			erased, err := e.c.Erase(e.ctx, topic, key, client.EraseOptions{})
			e.ok(err)
			left, err := collect(e.c.Read(e.ctx, client.Query{Topic: topic, Key: key}))
			e.ok(err)
			e.equal(erased.Records, int64(2))
			e.equal(positions(left), []api.Position{erased.Tombstone})
		}
		described, err := e.c.Topic(e.ctx, topic)
		e.ok(err)
		e.equal(described.Records, int64(2*len(keys)))
	})
}

func TestAProjectionDeletesItsRowAtAnErasureAndAQueuePassesIt(t *testing.T) {
	both(t, func(e *env) {
		topic, counts := e.topic("t", 2), client.NewTable[int](e.c, e.name("counts"))
		cfg := reading(topic)
		projection := client.Project(e.c, e.name("p"), client.Tables(counts), cfg,
			counting(counts, nil),
			client.OnErase(func(_ context.Context, tx *client.Tx, m client.Message) error { return counts.In(tx).Delete(m.Key) }))
		var seen trail
		cfg.OrderedByKey = true
		work := client.Work(e.c, e.name("q"), cfg, onAdded(seen.add))
		e.run(projection, work)
		e.append(topic, client.NewEvent("ada", Added{1}), client.NewEvent("bob", Added{1}))
		e.caughtUp(projection)
		e.caughtUp(work)

		e.ok(errOf(e.c.Erase(e.ctx, topic, "ada", client.EraseOptions{})))
		e.caughtUp(projection)
		e.equal(rows(e, counts), map[string]int{"bob": 1})
		e.append(topic, client.NewEvent("ada", Added{1}))
		e.caughtUp(work)
		e.equal(len(seen.list()), 3)
	})
}

func TestAConditionWithoutAPositionSeesOnlyAnErasuresTombstone(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 2)
		create := func(after api.Position, types ...string) error {
			return errOf(e.c.Commit(e.ctx, api.Commit{
				Records:    []api.Draft{{Topic: topic, Key: "ada", Type: "created"}},
				Conditions: []api.Condition{{Topic: topic, Key: "ada", Types: types, After: after}},
			}))
		}
		e.ok(create(0, "created"))
		e.is(create(0, "created"), api.ErrConflict)
		erased, err := e.c.Erase(e.ctx, topic, "ada", client.EraseOptions{})
		e.ok(err)
		e.is(create(erased.Tombstone-1, "created"), api.ErrConflict)
		e.is(create(0), api.ErrConflict)
		e.ok(create(0, "created"))
	})
}
